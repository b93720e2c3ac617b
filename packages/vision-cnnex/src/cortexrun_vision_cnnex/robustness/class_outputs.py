"""Which of a trained network's outputs stands for each class of the data."""

import codecs
import re
import unicodedata
from collections.abc import Sequence

from cortexrun import InputError
from cortexrun.files import read_bytes, user_path
from cortexrun_vision_cnnex.data.class_folders import natural_order
from cortexrun_vision_cnnex.settings import ClassOrder

MOST_BYTES = 2**24
_LIST = "--classes, a text file with the class of each output on a line of its own"


def match(names: Sequence[str], count: int, order: ClassOrder, file: str | None) -> dict[str, int]:
    """Return each class's output, out of `count`, or refuse where that would be a guess.

    A `file` of classes settles it. Otherwise as many classes as outputs are taken in sorted order,
    and fewer classes must be named by their outputs' numbers.
    """
    if file:
        return _listed(names, count, file)
    if len(names) == count:
        return {name: index for index, name in enumerate(_sorted(names, order))}
    numbers = {name: int(name) for name in names if name.isdecimal()}
    if order != "text" and len({*numbers.values()}) == len(names) and max(numbers.values()) < count:
        return numbers
    raise InputError(
        f"--network gives {count} scores, but the data has {len(names)} classes "
        f"({', '.join(names[:3])}, ...). Name each class's folder by the number of its output, "
        f"from 0 to {count - 1}, or give {_LIST}."
    )


def _sorted(names: Sequence[str], order: ClassOrder) -> list[str]:
    text, natural = sorted(names), natural_order(names)
    if order == "auto" and text != natural:
        at = next(i for i in range(len(text)) if text[i] != natural[i])
        raise InputError(
            f"The order of the classes is in doubt: output {at} of --network could be "
            f"{natural[at]!r} or {text[at]!r}. Give --class-order natural (2 before 10, a before "
            "B), --class-order text (10 before 2, B before a, as torchvision's ImageFolder sorts), "
            f"or {_LIST}."
        )
    return text if order == "text" else natural


def _listed(names: Sequence[str], count: int, file: str) -> dict[str, int]:
    content = read_bytes(user_path(file), MOST_BYTES)
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if wide else "utf-8-sig", errors="replace")
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if len(lines) != count:
        raise InputError(
            f"--classes {file} has {len(lines)} lines, but --network gives {count} scores. List "
            "the class of every output, in their order, one on each line and with no heading."
        )
    outputs: dict[str, int] = {}
    synonyms = [_synonyms(line) for line in lines]
    for name in names:
        plain = _plain(name)
        found = [i for i, line in enumerate(lines) if line == name]
        found = found or [i for i, own in enumerate(synonyms) if plain in own]
        if len(found) != 1 or found[0] in outputs.values():
            raise InputError(
                f"--classes {file} has no single line for the class {name!r} alone. Write each "
                "folder's name on the line of its output, and on no other."
            )
        outputs[name] = found[0]
    return outputs


def _synonyms(line: str) -> set[str]:
    """Return the names in a line such as ImageNet's `n01440764 tench, Tinca tinca`."""
    return {_plain(x) for x in (line, *re.split(r",|(?<=^n\d{8})\s", line))}


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold().replace("_", " ").strip(' "')
