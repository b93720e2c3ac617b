"""Readers for labelled images: idx files, CIFAR-10's binary files and folders of classes."""

import gzip
import math
import re
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from cortexrun import InputError
from cortexrun_vision_cnnex.data.class_folders import Layout, find_classes
from cortexrun_vision_cnnex.data.resize import MOST_BYTES, read_stack
from cortexrun_vision_cnnex.settings import Reading

Labelled = tuple[np.ndarray, np.ndarray]
"""uint8 images (n, channels, rows, columns) and their classes (n,)."""

_PACKED = re.compile(r"(?!\.)(?i:.*idx3(-ubyte)?(\.gz)?)|data_batch_1(\.bin)?")


@dataclass
class Contents:
    """What a source holds. `test` is None if it sets no images aside."""

    train: Labelled
    test: Labelled | None = None
    warnings: list[str] = field(default_factory=list)
    layout: Layout | None = None
    """Where the images lay, if they came from class folders."""


def read_folder(folder: Path, reading: Reading, *, keep_size: bool = False) -> Contents:
    """Read whichever format the folder holds. `keep_size` is as for `read_stack`."""
    near = packed_files(folder)
    if idx := [path for path in near if "idx3" in path.name.lower()]:
        return _idx_set(folder, idx)
    if first := [path for path in near if path.name == "data_batch_1.bin"]:
        batches = [first[0].with_name(f"data_batch_{i}.bin") for i in range(1, 6)]
        return Contents(read_cifar(batches), read_cifar([first[0].with_name("test_batch.bin")]))
    if any(path.name == "data_batch_1" for path in near):
        raise InputError(
            f"{folder} holds CIFAR-10's Python version, whose pickles can run code. Give the "
            "binary version, or use --data cifar10 to download it."
        )
    return _class_folders(folder, reading, keep_size)


def packed_files(folder: Path) -> list[Path]:
    """Return the idx images and first CIFAR-10 batches in a folder or just below it."""
    if not folder.is_dir():
        cause = "is a file" if folder.exists() else "does not exist"
        raise InputError(
            f"--data {folder} {cause}. Give digits, mnist, cifar10, or a folder (unpacked) of idx "
            "files, of CIFAR-10's binary files or of class subfolders."
        )
    near = (path for pattern in ("*", "*/*") for path in folder.glob(pattern))
    return sorted(x for x in near if _PACKED.fullmatch(x.name) and x.is_file())


def read_idx(path: Path, axes: int) -> np.ndarray:
    """Read an idx file of unsigned bytes, gzipped or not."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            if file.read(4) != bytes([0, 0, 8, axes]):
                raise InputError(f"{path} is not an idx file of bytes with {axes} axes.")
            shape = [int.from_bytes(file.read(4), "big") for _ in range(axes)]
            if (size := math.prod(shape)) > MOST_BYTES:
                raise InputError(f"{path} claims {size:,} bytes; the limit is {MOST_BYTES:,}.")
            content = file.read(size + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {error}. Fetch it again.") from error
    if len(content) != size or not size:
        raise InputError(f"{path} does not hold the {shape} values of its header. Fetch it again.")
    return np.frombuffer(content, np.uint8).reshape(shape)


def read_cifar(paths: list[Path]) -> Labelled:
    """Read records of a label byte followed by the red, green and blue planes."""
    records = []
    for path in paths:
        try:
            records.append(np.frombuffer(path.read_bytes(), np.uint8).reshape(-1, 1 + 3 * 32 * 32))
        except (OSError, ValueError) as error:
            raise InputError(f"{path} is missing or is not whole. Fetch it again.") from error
    joined = np.concatenate(records)
    return joined[:, 1:].reshape(-1, 3, 32, 32), joined[:, 0]


def _idx_set(folder: Path, image_files: list[Path]) -> Contents:
    # A file and its gzipped twin are one.
    unique = {path.name.lower().removesuffix(".gz"): path for path in reversed(image_files)}
    tests = [path for name, path in unique.items() if "t10k" in name or "test" in name]
    trains = [path for path in unique.values() if path not in tests]
    if len(trains) != 1 or len(tests) > 1:
        raise InputError(
            f"{folder} holds the idx images {', '.join(sorted(unique))}. Give a folder with one "
            "training file and at most one test file."
        )
    return Contents(_idx_pair(trains[0]), _idx_pair(tests[0]) if tests else None)


def _idx_pair(path: Path) -> Labelled:
    name = path.name.lower().removesuffix(".gz").replace("images", "labels").replace("idx3", "idx1")
    partners = [x for x in path.parent.iterdir() if x.name.lower().removesuffix(".gz") == name]
    if not partners:
        raise InputError(f"{path} has no labels. Put {name} beside it.")
    pixels, labels = read_idx(path, 3), read_idx(min(partners), 1)
    if len(pixels) != len(labels):
        raise InputError(f"{path} holds {len(pixels)} images, but {name} {len(labels)} labels.")
    return pixels[:, None], labels


def _class_folders(folder: Path, reading: Reading, keep_size: bool) -> Contents:
    layout = find_classes(folder)
    found = [
        (is_test, name, path)
        for is_test, classes in ((False, layout.train), (True, layout.test))
        for name, paths in classes.items()
        for path in paths
    ]
    stack, counts, warnings = read_stack([x[2] for x in found], reading, keep_size=keep_size)
    if unused := layout.unused:
        more = f" and {len(unused) - 1} more" if len(unused) > 1 else ""
        warnings.append(f"Not used: {unused[0]}{more}. Only class folders' images are read.")
    held, names = (np.repeat([entry[i] for entry in found], counts) for i in (0, 1))
    test = (stack[held], names[held]) if held.any() else None
    return Contents((stack[~held], names[~held]), test, warnings, layout)
