"""Reading every image of a file, at full depth and the way up that a viewer shows it.

A plugin that uses this depends on `cortexrun[images]`.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from cortexrun import arrays
from cortexrun.errors import InputError
from cortexrun.files import find_files
from cortexrun.support.fills import fill_values


def _suffixes(names: str) -> tuple[str, ...]:
    return tuple(f".{name}" for name in names.split())


_VAN_HATEREN = _suffixes("iml imc")
_TIFF = _suffixes("btf stk tf8 tif tiff")
_PILLOW = _suffixes(
    "apng avif bmp dib gif j2c j2k jfi jfif jif jp2 jpe jpeg jpf jpg jpx mpo pbm pcx pfm pgm pjp "
    "pjpeg png pnm ppm qoi sgi tga webp"
)
SUFFIXES = (*_VAN_HATEREN, *_TIFF, *_PILLOW, *arrays.SUFFIXES)
_UNREADABLE = {
    "Save each photograph as PNG, TIFF or JPEG": "heic heics heif hif jxl jxr psd xcf",
    "Develop each raw photograph as a 16-bit TIFF": (
        "3fr arw cr2 cr3 crw dcr dng erf iiq kdc mef mos mrw nef nrw orf pef raf raw rw2 rwl sr2 "
        "srf srw x3f"
    ),
    "Save each video's frames as PNG files or a TIFF stack": (
        "3gp avi flv m2ts m4v mj2 mkv mov mp4 mpeg mpg mts ogv webm wmv y4m"
    ),
    "Save the images as TIFF": "czi dcm dpx exr fit fits hdr lif lsm nd2 nii oib oir pam",
}
_ADVICE = {
    suffix: f"{advice}, and move the originals out of the folder."
    for advice, names in _UNREADABLE.items()
    for suffix in _suffixes(names)
}
MAX_PIXELS = 150_000_000

_VAN_HATEREN_SHAPE = (1024, 1536)
_PNG_DEPTH_BYTE = 24  # in the header, which is always the first chunk
_GIF_END = b";"
_MPO_ENTRIES = 0xB002

# MAX_PIXELS is the limit here. A filter around each read would not be safe in threads.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class _Picture(NamedTuple):
    """One image of an open file, not yet decoded."""

    sides: tuple[int, int]
    read: Callable[[], np.ndarray]


def find_images(path: Path, kind: str = "images") -> list[Path]:
    """Return a file itself, or the image and array files under a folder, as `find_files` does.

    Photographs and videos in formats that cannot be read are refused by name.
    """
    return find_files(path, SUFFIXES, kind, _ADVICE)


def image_sizes(
    path: Path, variable: str | None = None, axis: str = "auto"
) -> list[tuple[int, int]]:
    """Return the two sides of each image in a file, from its header where it has one."""
    with _pictures(path, variable, axis) as pictures:
        return [picture.sides for picture in pictures]


def read_pictures(
    path: Path, variable: str | None = None, axis: str = "auto", *, gaps: bool = False
) -> Iterator[np.ndarray]:
    """Yield each image of a file, with its values and their type as stored and row 0 on top.

    It is (rows, columns), or has a last axis of grey and alpha, of RGB or of RGBA.
    `variable` and `axis` are for array files. A fill value of missing data, such as -9999, is
    refused or, with `gaps`, becomes NaN.
    """
    with _pictures(path, variable, axis) as pictures:
        for index, picture in enumerate(pictures):
            pixels, name = picture.read(), f"Image {index + 1} of {path}"
            if pixels.dtype.kind == "f":
                arrays.require_finite(pixels, name)
            has_alpha = pixels.ndim == 3 and pixels.shape[2] in (2, 4)
            fills = fill_values(pixels[..., :-1] if has_alpha else pixels)
            if fills and not gaps:
                raise InputError(
                    f"{name} holds {fills[0]:g}, far from its other values: a fill value of "
                    "missing data. Crop or replace those pixels, or remove the image."
                )
            yield np.where(np.isin(pixels, fills), np.nan, pixels) if fills else pixels


def read_photograph(path: Path, side: int) -> Image.Image:
    """Return a file's only image in 8-bit RGB, reduced to at most `side` pixels each way."""
    if (count := len(image_sizes(path))) > 1:
        raise InputError(f"{path} holds {count} images. Save each photograph as a file of its own.")
    with _explained(path), path.open("rb") as file, Image.open(file) as image:
        image.draft("RGB", (side, side))
        ImageOps.exif_transpose(image, in_place=True)  # which loads it
        upright = image if image.mode == "RGB" else image.convert("RGB")
    upright.thumbnail((side, side), Image.Resampling.BOX)
    return upright


@contextmanager
def _pictures(path: Path, variable: str | None, axis: str) -> Iterator[list[_Picture]]:
    """Open a file of any kind, and list its images."""
    suffix = path.suffix.lower()
    with _explained(path), ExitStack() as opened:
        if suffix in _VAN_HATEREN:
            pictures = [_Picture(_VAN_HATEREN_SHAPE, _van_hateren(path).view)]
        elif suffix in arrays.SUFFIXES:
            pictures = [_Picture(x.shape[:2], x.view) for x in _array_stack(path, variable, axis)]
        elif suffix in _TIFF:
            pictures = _tiff_pictures(path, opened)
        else:
            image = opened.enter_context(_open(path))
            pictures = [
                _Picture(sides, partial(_frame_pixels, image, frame, path))
                for frame, sides in _frames(image, path).items()
            ]
        if any(rows * columns > MAX_PIXELS for (rows, columns), _ in pictures):
            raise _too_large(path)
        yield pictures


def _van_hateren(path: Path) -> np.memmap:
    expected = 2 * np.prod(_VAN_HATEREN_SHAPE)
    if path.stat().st_size != expected:
        raise InputError(
            f"{path} has {path.stat().st_size:,} bytes, and a van Hateren image has {expected:,}. "
            "Download it again, or remove it."
        )
    return np.memmap(path, dtype=">u2", mode="r", shape=_VAN_HATEREN_SHAPE)


def _array_stack(path: Path, variable: str | None, axis: str) -> np.ndarray:
    """Return (images, rows, columns), with a last axis of channels if they are in colour."""
    array, axis = arrays.read_along(path, variable, axis, partial(_check_one_image, path))
    array = array.squeeze()
    layouts = {
        "first": array,
        "last": np.moveaxis(array, -1, 0) if array.ndim else array,
        "none": array[None],
    }
    layouts = {name: stack for name, stack in layouts.items() if _is_stack(stack.shape)}
    if len(layouts) > 1 and axis in layouts:
        layouts = {axis: layouts[axis]}
    if not layouts:
        raise InputError(
            f"{path} has shape {array.shape}, which is not an image or a stack of images. "
            "Save (images, rows, columns), choose another --variable, or remove the file."
        )
    return arrays.settle(layouts, array.shape, path, "--image-axis")


def _check_one_image(path: Path, shape: tuple[int, ...]) -> None:
    """Refuse, before it is loaded, an array whose images are too large however it is read."""
    sides = [side for side in shape if side > 4]
    if len(sides) > 1 and min(sides[0] * sides[1], sides[-2] * sides[-1]) > MAX_PIXELS:
        raise _too_large(path)


def _is_stack(shape: tuple[int, ...]) -> bool:
    grey_or_colour = len(shape) == 3 or (len(shape) == 4 and shape[3] in (3, 4))
    return grey_or_colour and shape[0] > 0 and min(shape[1:3]) > 4


def _tiff_pictures(path: Path, opened: ExitStack) -> list[_Picture]:
    import tifffile

    from cortexrun.support.tiff import Plane, planes

    def read(plane: Plane) -> np.ndarray:
        if plane.read:
            return _upright(plane.read(), plane.page.tags.valueof("Orientation", 1))
        with _open(path) as image:
            return _frame_pixels(image, plane.page.index, path)

    file = opened.enter_context(tifffile.TiffFile(path))
    if len(file.pages) and file.pages.first.imagelength * file.pages.first.imagewidth > MAX_PIXELS:
        raise _too_large(path)
    return [
        _Picture((x.page.imagelength, x.page.imagewidth), partial(read, x)) for x in planes(file)
    ]


@contextmanager
def _open(path: Path) -> Iterator[Image.Image]:
    # Given a path, Pillow maps an uncompressed TIFF into memory, and garbles one that is rotated.
    with path.open("rb") as file, Image.open(file) as image:
        yield image


def _frames(image: Image.Image, path: Path) -> dict[int, tuple[int, int]]:
    """Return the sides of each frame that is an image in its own right."""
    frames = range(getattr(image, "n_frames", 1))
    if image.format in ("MPO", "TIFF"):  # whose frames differ in size
        sides = {}
        for frame in frames:
            image.seek(frame)
            if not (frame and _is_attachment(image, frame)):
                sides[frame] = (image.height, image.width)
        return sides
    is_animated_gif = image.format == "GIF" and (len(frames) > 1 or "loop" in image.info)
    if is_animated_gif and not path.read_bytes().rstrip(b"\0\r\n ").endswith(_GIF_END):
        raise ValueError(f"it was cut short, at or after frame {len(frames)}")
    if image.format == "PPM" and image.mode != "1" and _has_second_header(image, path):
        raise InputError(f"{path} holds several images. Save each as a file of its own.")
    return dict.fromkeys(frames, (image.height, image.width))


def _is_attachment(image: Image.Image, frame: int) -> bool:
    """Say whether a frame of a camera's JPEG is a preview or a depth map, not another view."""
    entries = getattr(image, "mpinfo", {}).get(_MPO_ENTRIES, [])
    return bool(entries) and not entries[frame]["Attribute"]["MPType"].startswith("Multi-Frame")


def _pnm_layout(image: Image.Image) -> tuple[int, np.dtype]:
    """Return where a binary PNM file's values begin, and their type."""
    _, _, offset, arguments = image.tile[0]  # type: ignore[attr-defined]
    is_deep = image.mode == "I" or (isinstance(arguments, tuple) and arguments[-1] > 255)
    return offset, np.dtype("f4" if image.mode == "F" else ">u2" if is_deep else "u1")


def _has_second_header(image: Image.Image, path: Path) -> bool:
    offset, kind = _pnm_layout(image)
    with path.open("rb") as file:
        magic = file.read(2)
        file.seek(offset + image.height * image.width * len(image.getbands()) * kind.itemsize)
        return file.read(2) == magic


def _frame_pixels(image: Image.Image, frame: int, path: Path) -> np.ndarray:
    image.seek(frame)
    if len(image.getbands()) > 1 and (deep := _deep_colour(image, path)) is not None:
        return _upright(deep, image.getexif().get(ExifTags.Base.Orientation, 1))
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    is_opaque = image.mode in ("L", "RGB") and "transparency" not in image.info
    is_direct = is_opaque or image.mode.startswith(("I", "F"))
    return np.asarray(image if is_direct else image.convert("RGBA"))


def _deep_colour(image: Image.Image, path: Path) -> np.ndarray | None:
    """Return an image of several channels at the depth that Pillow would cut to 8 bits, if any."""
    if image.format not in ("JPEG2000", "PNG", "PPM"):
        return None
    with path.open("rb") as file:
        header = file.read(_PNG_DEPTH_BYTE + 1)
    if image.format == "PPM":
        offset, kind = _pnm_layout(image)
        if header.startswith(b"P6") and kind.itemsize == 2:
            return np.memmap(path, kind, "r", offset, (image.height, image.width, 3))
    elif image.format == "JPEG2000" or header[-1] == 16:
        import imagecodecs

        if getattr(image, "n_frames", 1) > 1:
            raise InputError(f"{path} is a 16-bit animation. Save it as a TIFF stack.")
        decode = imagecodecs.png_decode if image.format == "PNG" else imagecodecs.jpeg2k_decode
        return np.asarray(decode(path.read_bytes()))
    return None


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Undo an EXIF orientation: 5 to 8 are 1 to 4 transposed."""
    down = -1 if orientation in (3, 4, 7, 8) else 1
    across = -1 if orientation in (2, 3, 6, 7) else 1
    return (pixels.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else pixels)[::down, ::across]


def _too_large(path: Path) -> InputError:
    return InputError(
        f"{path} is larger than the limit of {MAX_PIXELS:,} pixels. Cut it in pieces."
    )


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise _too_large(path) from error
    except Exception as error:  # a damaged file raises nearly anything in these libraries
        raise InputError(f"Cannot read the image {path}: {error}. Replace or remove it.") from error
