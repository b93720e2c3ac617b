import hashlib
import shutil
import struct

import imagecodecs
import numpy as np
import pytest
import scipy.io
import tifffile
import torch
from PIL import Image

from cortexrun import InputError
from cortexrun_vision_cnnex.data import resize, sets
from cortexrun_vision_cnnex.settings import Reading

PIXELS = np.random.default_rng(0).integers(256, size=(30, 18, 20), dtype=np.uint8)
PIXELS[:, 0, 0] = 255


def md5(path):
    return "md5:" + hashlib.md5(path.read_bytes()).hexdigest()


def write_cifar(folder):
    folder.mkdir(parents=True)
    records = np.random.default_rng(0).integers(256, size=(6, 10, 3073), dtype=np.uint8)
    records[..., 0] = np.arange(10)
    for name, batch in zip(
        [*(f"data_batch_{i}" for i in range(1, 6)), "test_batch"], records, strict=True
    ):
        batch.tofile(folder / f"{name}.bin")
    return records


def write_classes(folder, save=lambda x, path: Image.fromarray(x).save(path), suffix=".png"):
    for index, image in enumerate(PIXELS):
        path = folder / ("cats", "élan vital")[index % 2] / f"{index:02}{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        save(image, path)
    return folder


def test_the_default_digits_are_split_without_overlap(digits):
    splits = (digits.train, digits.validation, digits.test)
    assert [len(x.labels) for x in splits] == [3600, 400, 1000]
    assert len({image.numpy().tobytes() for x in splits for image in x.images}) == 5000
    assert all(len(x.labels.unique()) == 10 for x in splits)


def test_official_mnist_is_recognised(real_data):
    mnist = sets.load(str(real_data / "mnist"))
    assert (mnist.name, len(mnist.train.labels), len(mnist.validation.labels)) == (
        "mnist",
        54000,
        6000,
    )
    assert mnist.test.labels[:5].tolist() == [7, 2, 1, 0, 4]


@pytest.mark.parametrize("ending", ["-idx{}-ubyte", "-idx{}-ubyte.gz", ".idx{}-ubyte"])
def test_idx_files_are_read_and_no_stranger_passes_for_mnist(tmp_path, write_idx, ending):
    for prefix in ("train", "t10k"):
        write_idx(tmp_path / "mnist" / "raw" / f"{prefix}-images{ending.format(3)}", PIXELS)
        write_idx(
            tmp_path / "mnist" / "raw" / f"{prefix}-labels{ending.format(1)}", np.arange(30) % 3 + 1
        )
    found = sets.load(str(tmp_path / "mnist"))
    assert np.array_equal(found.test.images[:, 0], PIXELS)
    assert found.test.labels.tolist() == [0, 1, 2] * 10
    assert found.name == "mnist (not the official set)"


def test_named_sets_download_and_check_their_hashes(tmp_path, small_set, serve, monkeypatch):
    records = write_cifar(tmp_path / "cifar" / "cifar-10-batches-bin")
    shutil.make_archive(str(tmp_path / "cifar-10-binary"), "gztar", tmp_path / "cifar")
    address = serve(tmp_path)
    monkeypatch.setattr(sets, "CIFAR_URL", f"{address}/cifar-10-binary.tar.gz")
    monkeypatch.setattr(sets, "MNIST_URL", f"{address}/small")
    with pytest.raises(InputError, match="Could not download"):
        sets.load("mnist")
    monkeypatch.setattr(sets, "CIFAR_HASH", md5(tmp_path / "cifar-10-binary.tar.gz"))
    monkeypatch.setattr(sets, "MNIST_FILES", {x.name: md5(x) for x in small_set.iterdir()})
    assert sets.load("mnist").source.checksum == sets.load(str(small_set)).source.checksum
    green_row = sets.load("cifar10").test.images[3, 1, 2]
    assert np.array_equal(green_row, records[5, 3, 1 + 1024 + 64 :][:32])


def rotated_with_exif(pixels, path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(pixels)).save(path, exif=exif)


def ink_on_transparent(pixels, path):
    Image.fromarray(np.dstack([np.zeros_like(pixels)] * 3 + [255 - pixels])).save(path)


def deep_colour(pixels, path):
    twelve_bits = np.dstack([pixels.astype(np.uint16) * 16] * 3)
    path.write_bytes(imagecodecs.png_encode(twelve_bits))


def deep_ink_on_transparent(pixels, path):
    ink = np.dstack([np.zeros_like(pixels), 255 - pixels]).astype(np.uint16) * 257
    path.write_bytes(imagecodecs.png_encode(ink))


@pytest.mark.parametrize(
    ("save", "suffix"),
    [
        (deep_colour, ".png"),
        (deep_ink_on_transparent, ".png"),
        (rotated_with_exif, ".tif"),
        (lambda x, path: tifffile.imwrite(path, 255 - x, photometric="miniswhite"), ".TIF"),
        (lambda x, path: np.save(path, x / 64 - 1), ".npy"),
        (lambda x, path: Image.fromarray(x).convert("RGB").save(path), ".BMP"),
        (lambda x, path: Image.fromarray(x).convert("P").save(path), ".png"),
        (lambda x, path: Image.fromarray(x).convert("CMYK").save(path), ".tif"),
        (lambda x, path: Image.fromarray(x.astype(np.uint16) * 16).save(path), ".png"),
        (lambda x, path: Image.fromarray(x / np.float32(255)).save(path), ".tiff"),
        (rotated_with_exif, ".png"),
        (ink_on_transparent, ".png"),
    ],
)
def test_images_saved_any_way_give_the_same_set(tmp_path, save, suffix):
    other = write_classes(tmp_path / "other", save, suffix)
    (other / "README.txt").write_text("notes")
    (other / "cats" / "._00.png").write_bytes(b"resource fork")
    found, plain = sets.load(str(other)), sets.load(str(write_classes(tmp_path / "plain")))
    assert found.train.images.shape == (22, 1, 18, 20)
    assert found.source.checksum == plain.source.checksum


@pytest.mark.parametrize(
    ("save", "name", "reading"),
    [
        (lambda x, path: np.save(path, x), "all.npy", {"image_axis": "first"}),
        (lambda x, path: tifffile.imwrite(path, x, photometric="minisblack"), "all.tif", {}),
        (
            lambda x, path: scipy.io.savemat(path, {"x": x.transpose(1, 2, 0), "mask": x[0]}),
            "all.mat",
            {"variable": "x", "image_axis": "last"},
        ),
    ],
)
def test_a_stack_for_each_class_gives_the_same_set(tmp_path, save, name, reading):
    for index, label in enumerate(("cats", "élan vital")):
        (tmp_path / "stacks" / label).mkdir(parents=True)
        save(PIXELS[index::2], tmp_path / "stacks" / label / name)
    found = sets.load(str(tmp_path / "stacks"), Reading(**reading))
    assert (
        found.source.checksum == sets.load(str(write_classes(tmp_path / "plain"))).source.checksum
    )


def test_van_hateren_files_are_big_endian_and_upright(tmp_path):
    np.linspace(0, 4095, 1024).repeat(1536).astype(">u2").tofile(tmp_path / "a.IML")
    (image,), _, warnings = resize.read_stack([tmp_path / "a.IML"], Reading(side=16))
    assert np.allclose(image[0, :, 3], np.linspace(8, 255, 16), atol=4)
    assert "scaled to 8 bits" in warnings[0]


def test_files_and_flags_that_are_not_used_are_named(tmp_path, small_set):
    folder = write_classes(tmp_path / "classes")
    Image.fromarray(PIXELS[0]).save(folder / "loose.png")
    np.save(folder / "cats" / "boxes.npy", np.zeros((15, 4)))
    (unused,) = sets.load(str(folder)).warnings
    assert "boxes.npy and 1 more" in unused
    assert "only on class folders" in sets.load(str(small_set), Reading(side=20)).warnings[0]


def test_sizes_past_the_limits_are_refused_before_decoding(tmp_path):
    folder = write_classes(tmp_path)
    np.lib.format.open_memmap(folder / "stack.npy", "w+", np.uint8, (6000, 5, 5))
    with pytest.raises(InputError, match=r"6,000 images.*--side"):
        resize.read_stack([folder / "stack.npy"], Reading(side=512))
    header = struct.pack("<2sI4xI3I2H24x", b"BM", 54, 54, 40, 10**6, 10**6, 1, 24)
    (folder / "cats" / "huge.bmp").write_bytes(header)
    with pytest.raises(InputError, match=r"huge\.bmp.*limit"):
        sets.load(str(folder))


def test_train_and_test_folders_are_kept_and_mixed_sizes_resized(tmp_path):
    write_classes(tmp_path / "Train")
    write_classes(tmp_path / "test", lambda x, path: Image.fromarray(x).resize((90, 70)).save(path))
    found = sets.load(str(tmp_path))
    assert found.test.images.shape == (30, 1, 32, 32)
    assert found.test.labels.tolist() == [0] * 15 + [1] * 15
    assert "resized to 32" in found.warnings[0]
    assert sets.load(str(tmp_path), Reading(side=20)).test.images.shape[2:] == (20, 20)


def test_noisy_images_are_the_same_on_every_load_kept_or_not(small_set, monkeypatch):
    first, second = sets.load(str(small_set)), sets.load(str(small_set))
    monkeypatch.setattr(sets, "KEPT_NOISY_BYTES", first.test.images.numel())
    assert second.noisy(("awgn", 0.1)) is second.noisy(("awgn", 0.1))
    assert second.noisy(("spn", 0.2)) is not second.noisy(("spn", 0.2))
    assert torch.equal(first.noisy(("spn", 0.2)), second.noisy(("spn", 0.2)))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("train-images-idx3-ubyte.gz", lambda x: x[:-20], "Cannot read.*train-images"),
        ("train-labels-idx1-ubyte", lambda x: b"<html>", "not an idx file"),
        (
            "train-labels-idx1-ubyte",
            lambda x: b"\0\0\x08\x01\0\0\0\x02\0\1",
            "200 images.*2 labels",
        ),
        ("train-images-idx3-ubyte", lambda x: b"\0\0\x08\x03" + b"\x7f" * 12, "the limit is"),
        ("more-images-idx3-ubyte", lambda x: b"", "one training file"),
    ],
)
def test_damaged_idx_files_are_named(small_set, name, change, message):
    path = small_set / name
    path.write_bytes(change(path.read_bytes() if path.exists() else b""))
    with pytest.raises(InputError, match=message):
        sets.load(str(small_set))


def test_other_bad_folders_are_explained(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        sets.load(str(tmp_path / "absent"))
    folder = write_classes(tmp_path / "classes")
    with pytest.raises(InputError, match="no class subfolders"):
        sets.load(str(folder / "cats"))
    (folder / "cats" / "broken.jpg").write_bytes(b"not an image")
    with pytest.raises(InputError, match=r"broken\.jpg"):
        sets.load(str(folder))
    (folder / "data_batch_1").write_bytes(b"")
    with pytest.raises(InputError, match="binary version"):
        sets.load(str(folder))
