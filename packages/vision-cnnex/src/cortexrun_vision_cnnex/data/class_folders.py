"""Which images of a folder belong to which class, and which of them are for testing."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Literal

from cortexrun import InputError, arrays, images

Role = Literal["training", "test", "validation"]
Folders = dict[Path, list[Path]]
"""Some folders, each with all the image files under it."""

_FILLER = "set|data|dataset|images?|imgs?|split|files|samples"
_ROLE_WORDS: dict[Role, str] = {
    "training": "train|training|trainval|trn|learn|learning",
    "test": "test|testing|tst|holdout|heldout",
    "validation": "val|valid|validate|validation|dev|eval|evaluation",
}
_WAY_OUT = (
    "Put each class's images in a subfolder of their own, with those subfolders either in one "
    "folder or in two that are called train and test."
)


@dataclass
class Layout:
    """Each class's training and test files, by the class's name, and what was left out."""

    train: dict[str, list[Path]]
    test: dict[str, list[Path]] = field(default_factory=dict)
    unused: list[Path] = field(default_factory=list)
    note: str = "The folder sets no test images aside, so a random fifth is used for testing."


def find_classes(folder: Path) -> Layout:
    """Read a folder's tree as class/image, train/class/image or class/train/image.

    A tree that could mean two things is refused. No image is opened.
    """
    files = images.find_images(folder, "images, idx files or CIFAR-10 batches")
    top = _class_level(folder, files)
    # A folder of images that is called train is a class; a split holds class folders.
    splits = {x: own for x, own in top.items() if _role(x) and _subfolders(x, own)}
    inner = {x: _subfolders(x, own) for x, own in top.items()}
    if any(_role(x) == "training" for x in splits):
        layout = _splits_of_classes(top, splits)
    elif all(any(_role(x) == "training" for x in own) for own in inner.values()):
        layout = _classes_of_splits(inner)
    else:
        _refuse_splits_as_classes(inner)
        layout = Layout(_by_name(top))
    used = [*layout.train.values(), *layout.test.values()]
    layout.unused = sorted({*files}.difference(*used))
    return layout


def natural_order(names: Iterable[str]) -> list[str]:
    """Sort names as a person does: 2 before 10, and capitals among the small letters."""

    def key(name: str) -> list[str | int]:
        parts = re.split("([0-9]+)", name.casefold())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)]

    return sorted(sorted(names), key=key)


def _splits_of_classes(top: Folders, splits: Folders) -> Layout:
    train, test = _train_and_test(splits)
    classes = _class_level(train, top[train])
    names = {x.name for x in classes}
    for other in (x for x in top if not _role(x)):
        if not test or names & {x.name for x in _subfolders(other, top[other])}:
            raise InputError(
                f"{other} lies beside {train.name}, and could hold a class, test images or "
                f"neither. Move or rename it. {_WAY_OUT}"
            )
    if not test:
        return Layout(_by_name(classes))
    note = f"The training images are those in {train.name}, and the test images in {test.name}."
    return Layout(_by_name(classes), _by_name(_class_level(test, top[test])), note=note)


def _classes_of_splits(inner: dict[Path, Folders]) -> Layout:
    layout = Layout({})
    for label, splits in inner.items():
        train, test = _train_and_test(splits)
        layout.train[label.name] = _pictures(splits[train])
        if test:
            layout.test[label.name] = _pictures(splits[test])
            layout.note = f"Each class's test images are in its own folder, such as {test}."
    return layout


def _train_and_test(splits: Folders) -> tuple[Path, Path | None]:
    """Return the training folder, and the test folder or else the validation folder."""
    train, test, validation = ([x for x in splits if _role(x) == role] for role in _ROLE_WORDS)
    held = test or validation
    for first, second in (x[:2] for x in (train, held) if len(x) > 1):
        raise InputError(
            f"{first} and {second.name} both look like {_role(first)} images. Join them, or move "
            "one away."
        )
    return train[0], held[0] if held else None


def _refuse_splits_as_classes(inner: dict[Path, Folders]) -> None:
    """Stop if folders that are about to be taken for classes may be splits of the data."""
    named = [x for x in inner if _role(x, alone=True) in ("test", "validation")]
    # Two plain folders, such as test and control, can only be the classes.
    doubtful = [x for x in named if inner[x] or len(inner) > 2]
    if len(inner) > 1 and all(map(_role, inner)):
        doubtful = list(inner)
    if doubtful:
        raise InputError(
            f"{doubtful[0]} is named like a split of the data, but lies where a class should. "
            f"{_WAY_OUT} If it is a class, rename it."
        )
    contents = {x: {y.name for y in own} for x, own in inner.items() if len(own) > 1}
    for first, second in combinations(contents, 2):
        if len(shared := sorted(contents[first] & contents[second])) > 1:
            raise InputError(
                f"{first} and {second.name} both hold {shared[0]} and {shared[1]}, so either pair "
                f"could be the classes. {_WAY_OUT}"
            )


def _role(folder: Path, *, alone: bool = False) -> Role | None:
    """Return the split that a name such as train_set, seg_test or ValImages2012 stands for.

    With `alone`, the name must say nothing else, which tells test_set from test_tube.
    """
    words = [x.lower() for x in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", folder.name)]
    words = [x for x in words if not re.fullmatch(_FILLER, x)]
    if alone and len(words) > 1:
        return None
    for role, pattern in _ROLE_WORDS.items():
        if any(re.fullmatch(f"({pattern})({_FILLER})?", x) for x in [*words, "".join(words)]):
            return role
    return None


def _class_level(root: Path, files: list[Path]) -> Folders:
    """Return the subfolders of `root`, past any lone ones that only wrap others."""
    found = _subfolders(root, files)
    while len(found) == 1 and (deeper := _subfolders(*next(iter(found.items())))):
        found = deeper
    if not found:
        raise InputError(f"{root} has no class subfolders. {_WAY_OUT}")
    return found


def _subfolders(root: Path, files: list[Path]) -> Folders:
    found: dict[str, list[Path]] = {}
    depth = len(root.parts)
    for path in files:
        if len(path.parts) > depth + 1:
            found.setdefault(path.parts[depth], []).append(path)
    return {root / name: own for name, own in found.items()}


def _by_name(classes: Folders) -> dict[str, list[Path]]:
    return {folder.name: _pictures(files) for folder, files in classes.items()}


def _pictures(files: list[Path]) -> list[Path]:
    """Leave out arrays that lie beside image files: they are annotations."""
    return [x for x in files if x.suffix.lower() not in arrays.SUFFIXES] or files
