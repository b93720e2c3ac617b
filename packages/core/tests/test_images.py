"""Every image of a file is read, or the file is refused by name."""

import contextlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from cortexrun import InputError
from cortexrun.images import find_images, image_sizes, read_pictures
from cortexrun.toolkit import fill_values

STACK = np.random.default_rng(0).integers(256, size=(5, 12, 16), dtype=np.uint8)


def animation(path, stack=STACK, **options):
    first, *others = map(Image.fromarray, stack)
    first.save(path, save_all=True, append_images=others, **options)


def tiff(**options):
    return lambda path: tifffile.imwrite(path, STACK, **options)


def greys(path):
    pictures = [np.atleast_3d(x)[..., 0] for x in read_pictures(path)]
    assert image_sizes(path) == [x.shape for x in pictures]
    return pictures


STACKS = {
    "pages.tif": tiff(),
    "big.btf": tiff(bigtiff=True),
    "packed.tif": tiff(compression="lzw"),
    "pillow.tif": animation,
    "imagej.tif": tiff(imagej=True),
    "imagej-one-header.tif": tiff(imagej=True, truncate=True, byteorder=">"),
    "imagej-lookup-table.tif": tiff(
        imagej=True, truncate=True, colormap=np.tile(np.arange(256, dtype="u2") * 257, (3, 1))
    ),
    "one-header.tif": tiff(truncate=True),
    "channels.tif": tiff(photometric="minisblack", planarconfig="separate"),
    "volume.tif": tiff(volumetric=True, tile=(16, 16)),
    "moving.gif": lambda path: animation(path, loop=0),
    "moving.png": animation,
    "moving.webp": lambda path: animation(path, lossless=True),
}


@pytest.mark.parametrize("name", STACKS)
def test_a_stack_is_read_whole_and_never_in_part(tmp_path, name):
    path = tmp_path / name
    STACKS[name](path)
    np.testing.assert_array_equal(greys(path), STACK)
    whole = path.read_bytes()
    for length in range(0, len(whole), len(whole) // 61):
        path.write_bytes(whole[:length])
        with contextlib.suppress(InputError):
            np.testing.assert_array_equal(greys(path), STACK, f"cut to {length} bytes")
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(InputError, match=name):
        greys(path)


def test_a_one_header_stack_keeps_its_depth_and_colours(tmp_path):
    deep, colour = STACK * np.uint16(200), np.stack([STACK, ~STACK, STACK // 2], axis=-1)
    for stack in (deep, colour):
        tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, truncate=True, byteorder=">")
        np.testing.assert_array_equal(list(read_pictures(tmp_path / "a.tif")), stack)


def test_a_cameras_jpeg_gives_its_views_but_not_its_attachments(tmp_path):
    animation(tmp_path / "phone.jpg", STACK[:2], format="MPO")
    assert len(greys(tmp_path / "phone.jpg")) == 1
    data = (tmp_path / "phone.jpg").read_bytes()
    second = data.index(b"\0\0\3\0", data.index(b"MPF") + 50) + 16  # the second frame's type
    (tmp_path / "stereo.mpo").write_bytes(data[:second] + b"\2\0\2\0" + data[second + 4 :])
    assert len(greys(tmp_path / "stereo.mpo")) == 2


@pytest.mark.parametrize("name", ["a.pnm", "a.jp2"])
def test_sixteen_bit_colour_keeps_its_depth(tmp_path, name):
    pixels = np.moveaxis(STACK[:3], 0, -1) * np.uint16(7)
    pnm = b"P6 16 12 65535\n" + pixels.astype(">u2").tobytes()
    jp2 = imagecodecs.jpeg2k_encode(pixels, reversible=True)
    (tmp_path / name).write_bytes(pnm if name == "a.pnm" else jp2)
    np.testing.assert_array_equal(list(read_pictures(tmp_path / name)), [pixels])


def test_frames_piped_into_one_pnm_file_are_refused(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"".join(b"P5 16 12 255\n" + x.tobytes() for x in STACK))
    with pytest.raises(InputError, match=r"a\.pgm holds several"):
        image_sizes(tmp_path / "a.pgm")


@pytest.mark.parametrize("other", ["d.HEIC", "d.CR2", "d.dng", "d.mp4", "d.exr"])
def test_no_picture_in_a_folder_is_passed_over(tmp_path, other):
    for name in ("a.jfif", "b.pnm", "c.avif"):
        Image.fromarray(STACK[0]).save(tmp_path / name)
    assert [len(greys(path)) for path in find_images(tmp_path)] == [1, 1, 1]
    (tmp_path / other).touch()
    with pytest.raises(InputError, match=other):
        find_images(tmp_path)


@pytest.mark.parametrize(
    ("fills", "kind"),
    [
        ([-9999], "i2"), ([-999.9], "f4"), ([-8888], "f8"), ([-32768], "i2"), ([65535], "u2"),
        ([2**31 - 1], "i4"), ([1e36], "f4"), ([9.969209968386869e36], "f4"), ([1e9], "f8"),
        ([-3.4028235e38], "f4"), ([-9999, -9998, 1e20], "f8"),
    ],
)  # fmt: skip
def test_fill_values_are_found_and_refused(tmp_path, fills, kind):
    picture = STACK[0].astype(kind)
    picture[0, : len(fills)] = fills
    assert fill_values(picture) == pytest.approx(fills)
    np.save(tmp_path / "a.npy", picture)
    with pytest.raises(InputError, match=r"a\.npy holds .* fill value"):
        list(read_pictures(tmp_path / "a.npy"))
    (read,) = read_pictures(tmp_path / "a.npy", gaps=True)
    np.testing.assert_array_equal(np.flatnonzero(np.isnan(read)), range(len(fills)))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.sampled_from([1e-6, 1, 1e6, 1e30]))
def test_real_values_are_no_fills(seed, scale):
    rng = np.random.default_rng(seed)
    noise, skewed = rng.laplace(size=400), rng.lognormal(size=4000)
    saturated = (skewed * 9000).clip(max=65535).astype("u2")
    patterns = [np.linspace(0, 65535, count).astype("u2") for count in (1, 2, 3, 5, 17)]
    for values in (noise * scale, skewed * scale, np.sign(noise), saturated, *patterns):
        assert fill_values(values) == []
