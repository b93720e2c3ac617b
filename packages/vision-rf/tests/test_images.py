import struct
import zlib

import h5py
import imagecodecs
import numpy as np
import pytest
import scipy.io
import tifffile
from PIL import ExifTags, Image

from cortexrun import InputError
from cortexrun.images import image_sizes
from cortexrun_vision_rf.images import read_images


def rgb(grey):
    return np.stack([grey] * 3, axis=-1)


def read_one(path, **options):
    (image,) = read_images(path, **options)
    assert image.dtype == np.float32
    assert [sorted(size) for size in image_sizes(path, **options)] == [sorted(image.shape)]
    return image


DEEP = {
    "grey.png": lambda path, x: Image.fromarray(x).save(path),
    "grey.pgm": lambda path, x: Image.fromarray(x).save(path),
    "colour.png": lambda path, x: path.write_bytes(imagecodecs.png_encode(rgb(x))),
    "alpha.png": lambda path, x: path.write_bytes(
        imagecodecs.png_encode(np.dstack([x, x * 0 + 9]))
    ),
    "big-endian.tif": lambda path, x: tifffile.imwrite(path, x, byteorder=">"),
    "lzw.TIFF": lambda path, x: tifffile.imwrite(path, rgb(x), compression="lzw"),
    "planar.tif": lambda path, x: tifffile.imwrite(
        path, np.stack([x] * 3), photometric="rgb", planarconfig="separate"
    ),
    "white-is-zero.tif": lambda path, x: tifffile.imwrite(path, ~x, photometric="miniswhite"),
    "float.tif": lambda path, x: tifffile.imwrite(path, x.astype(float)),
    "one.npy": np.save,
    "one.mat": lambda path, x: scipy.io.savemat(path, {"image": x, "gain": 2.0}),
}


@pytest.mark.parametrize("name", DEEP)
def test_sixteen_bit_files_keep_their_depth(tmp_path, picture, name):
    values = (picture * 6000).astype(np.uint16)
    DEEP[name](tmp_path / name, values)
    np.testing.assert_allclose(read_one(tmp_path / name), values, atol=0.01)


@pytest.mark.parametrize(
    ("mode", "name"),
    [
        ("L", "a.bmp"), ("LA", "a.png"), ("RGB", "a.png"), ("RGBA", "a.png"), ("RGBA", "a.tif"),
        ("CMYK", "a.tif"), ("CMYK", "a.jpg"), ("RGB", "a.JPEG"), ("YCbCr", "a.tif"),
    ],
)  # fmt: skip
def test_colour_modes_give_the_same_picture(tmp_path, picture, mode, name):
    values = (picture * 255).astype(np.uint8)
    options = {"quality": 98} if "j" in name.lower() else {}
    Image.fromarray(values).convert(mode).save(tmp_path / name, **options)
    np.testing.assert_allclose(read_one(tmp_path / name), values, atol=3 if options else 0.01)


@pytest.mark.parametrize("name", ["a.png", "a.gif", "a.tif"])
def test_a_palette_is_looked_up(tmp_path, picture, name):
    values = (picture * 255).astype(np.uint8)
    palette = np.random.default_rng(0).permutation(256).astype(np.uint8)
    image = Image.fromarray(np.argsort(palette).astype(np.uint8)[values])
    image.putpalette(np.repeat(palette, 3).tobytes())
    image.save(tmp_path / name)
    np.testing.assert_allclose(read_one(tmp_path / name), values, atol=0.01)


@pytest.mark.parametrize(
    ("mode", "name"), [("L", "a.jpg"), ("L", "a.png"), ("L", "a.tif"), ("CMYK", "a.tif")]
)
@pytest.mark.parametrize(
    ("tag", "stored"), [(6, np.rot90), (3, lambda x: x[::-1, ::-1]), (2, np.fliplr)]
)
def test_the_orientation_tag_is_applied_once(tmp_path, picture, mode, name, tag, stored):
    values = (picture * 255).astype(np.uint8)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = tag
    options = {"quality": 98} if name == "a.jpg" else {}
    Image.fromarray(stored(values)).convert(mode).save(tmp_path / name, exif=exif, **options)
    np.testing.assert_allclose(read_one(tmp_path / name), values, atol=3)


@pytest.mark.parametrize("name", ["imk00001.iml", "IMK00001.IMC"])
def test_van_hateren_files_are_big_endian_with_the_top_row_first(tmp_path, name):
    values = np.random.default_rng(0).integers(2**16, size=(1024, 1536))
    (tmp_path / name).write_bytes(values.astype(">u2").tobytes())
    np.testing.assert_array_equal(read_one(tmp_path / name), values)


def test_a_real_van_hateren_file_holds_its_published_crop(real_data):
    whole = read_one(real_data / "images/van-hateren-native/imk01151.iml")
    crop = read_one(real_data / "images/van-hateren/imk01151.png")
    np.testing.assert_array_equal(whole[256:768, 512:1024], crop)


def save_mat_73(path, stack):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["IMAGES"] = np.moveaxis(stack, 0, -1).T


STACKS = {
    "first.npy": np.save,
    "last.npz": lambda path, x: np.savez(path, images=np.moveaxis(x, 0, -1)),
    "colour.npy": lambda path, x: np.save(path, rgb(x)),
    "last.mat": lambda path, x: scipy.io.savemat(path, {"IMAGES": np.moveaxis(x, 0, -1)}),
    "colour.mat": lambda path, x: scipy.io.savemat(path, {"I": np.moveaxis(rgb(x), 0, -1)}),
    "hdf5.mat": save_mat_73,
    "pages.tif": tifffile.imwrite,
}


@pytest.mark.parametrize("name", STACKS)
def test_stacks_give_each_picture(tmp_path, picture, name):
    stack = np.stack([picture[:, start : start + 40] for start in range(6)])
    STACKS[name](tmp_path / name, stack)
    np.testing.assert_allclose(list(read_images(tmp_path / name)), stack, atol=1e-6)
    assert image_sizes(tmp_path / name) == [(40, 40)] * 6


@pytest.mark.parametrize(
    ("shape", "axis", "sizes"),
    [
        ((20, 30, 40), "first", [(30, 40)] * 20),
        ((20, 30, 40), "last", [(20, 30)] * 40),
        ((20, 20, 3), "none", [(20, 20)]),
        ((20, 20, 3), "last", [(20, 20)] * 3),
    ],
)
def test_an_ambiguous_array_asks_for_the_flag_that_settles_it(tmp_path, shape, axis, sizes):
    np.save(tmp_path / "a.npy", np.ones(shape))
    with pytest.raises(InputError, match=f"--image-axis {axis}"):
        image_sizes(tmp_path / "a.npy")
    assert image_sizes(tmp_path / "a.npy", axis=axis) == sizes


@pytest.mark.parametrize("name", ["cut.png", "cut.jpg", "cut.tif", "cut.iml", "cut.npy"])
@pytest.mark.parametrize("share", [0, 0.01, 0.6])
def test_a_damaged_file_is_named(tmp_path, picture, name, share):
    path, values = tmp_path / name, (picture * 255).astype(np.uint8)
    if name in ("cut.npy", "cut.iml"):
        with path.open("wb") as file:
            np.save(file, values)
    else:
        Image.fromarray(values).save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=name):
        list(read_images(path))


def test_nan_is_located(tmp_path):
    stack = np.ones((2, 20, 20))
    stack[1, 3, 4] = np.nan
    np.save(tmp_path / "a.npy", stack)
    with pytest.raises(InputError, match=r"Image 2 of .*a.npy.*\(3, 4\)"):
        list(read_images(tmp_path / "a.npy"))


@pytest.mark.parametrize("side", [13_000, 1_000_000])
@pytest.mark.parametrize("name", ["huge.png", "huge.tif"])
def test_a_header_past_the_limit_is_refused_without_decoding(tmp_path, name, side):
    path = tmp_path / name
    Image.new("L", (8, 8)).save(path)
    if name == "huge.png":
        data = bytearray(path.read_bytes())
        data[16:24] = struct.pack(">II", side, side)
        data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
        path.write_bytes(data)
    else:
        with tifffile.TiffFile(path, mode="r+b") as file:
            for tag in ("ImageWidth", "ImageLength"):
                file.pages[0].tags[tag].overwrite(side, dtype=4)
    with pytest.raises(InputError, match="150,000,000 pixels"):
        image_sizes(path)
