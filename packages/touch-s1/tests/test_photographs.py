import numpy as np
import pytest
from PIL import Image
from scipy import ndimage, optimize

from cortexrun import InputError
from cortexrun_touch_s1.photographs import contact_maps
from cortexrun_touch_s1.silhouette import find_parts


def overlap(first, second):
    """Intersection over union of each pair of maps, whose pixels may be partly covered."""
    return np.minimum(first, second).sum((-2, -1)) / np.maximum(first, second).sum((-2, -1))


def into_frame(studio, made):
    """Return a function that redraws true maps in the pipeline's frame.

    The frame is the pipeline's own choice, so one similarity for all the grasps is fitted here,
    from the outline of the hand alone.
    """
    size, outline = len(made.layout.mask), studio.cover(made.aligned).mean(axis=0)
    y, x = (np.indices((4 * size, 4 * size)) + 0.5) * 60 / size - 120

    def redraw(image, terms):
        points = (x + 1j * y) * complex(*terms[:2]) + 100 * complex(*terms[2:]) + (119.5 + 119.5j)
        fine = ndimage.map_coordinates(image.astype(float), [points.imag, points.real], order=1)
        return fine.reshape(size, 4, size, 4).mean(axis=(1, 3))

    def misfit(terms):
        error = redraw(studio.layout.mask, terms) - outline
        return ndimage.gaussian_filter(error, 1)[: size * 3 // 4].ravel()

    terms = optimize.least_squares(misfit, [1, 0.01, 0.01, 0.01]).x
    return lambda image: redraw(image, terms)


@pytest.fixture(scope="module")
def made(photo_folder):
    return contact_maps(sorted(photo_folder.glob("grasp*")), photo_folder / "Neutral.JPG")


def test_contacts_survive_shift_turn_scale_mirror_and_uneven_light(studio, made):
    redraw = into_frame(studio, made)
    truth = np.array([redraw(contact) for contact in studio.contacts]) * made.layout.mask
    assert overlap(made.maps, truth).mean() >= 0.9
    assert made.overlap.min() > 0.95


def test_left_hands_are_recognised(made):
    assert made.left.tolist() == [index % 3 == 0 for index in range(16)]


@pytest.mark.parametrize("label", [6, 11, 12, 13, 14, 15])
def test_palm_and_fingertips_are_found(studio, made, label):
    truth = into_frame(studio, made)(studio.layout.labels == label) > 0.5
    assert overlap(made.layout.labels == label, truth) > 0.75


def test_scale_follows_from_the_width_of_the_palm(studio, made):
    def fingers_mm2(layout):
        return np.isin(layout.parts, (2, 3, 4, 5)).sum() * layout.mm_per_px**2

    assert fingers_mm2(made.layout) == pytest.approx(fingers_mm2(studio.layout), rel=0.1)


def test_a_finger_that_moves_and_a_left_neutral_glove(studio, tmp_path):
    contact = studio.layout.labels == 12
    studio.photograph(left=True).save(tmp_path / "clean.png")
    paths = [tmp_path / f"{swing}.png" for swing in (0, -7, 4)]
    for path in paths:
        studio.photograph(contact, swing_deg=int(path.stem)).save(path)
    made = contact_maps(paths, tmp_path / "clean.png")
    # Left where it is, a tip swung by 7 degrees would overlap its true place by under 0.4.
    assert overlap(made.maps, into_frame(studio, made)(contact) * made.layout.mask).min() > 0.85
    assert not made.left.any()


@pytest.mark.parametrize(("mode", "suffix"), [("RGBA", "png"), ("CMYK", "tif"), ("P", "png")])
def test_colour_modes_give_the_same_map(studio, tmp_path, mode, suffix):
    studio.photograph().save(tmp_path / "clean.png")
    photograph = studio.photograph(studio.contacts[-1])
    photograph.save(tmp_path / "plain.png")
    other = photograph.quantize() if mode == "P" else photograph.convert(mode)
    other.save(tmp_path / f"other.{suffix}")
    made = contact_maps(
        [tmp_path / "plain.png", tmp_path / f"other.{suffix}"], tmp_path / "clean.png"
    )
    assert overlap(*made.maps) > 0.97


def test_two_joined_fingers_are_told_apart(studio):
    labels = studio.layout.labels
    ring = labels * (labels % 10 == 4)
    y, x = np.indices(labels.shape)
    points = (76 + 104j) + (x + 1j * y - (81 + 104j)) * np.exp(-1j * np.radians(14))
    moved = ndimage.map_coordinates(ring, [points.imag, points.real], order=0)
    joined = np.where(moved > 0, moved, labels - ring)
    found = find_parts(ndimage.binary_closing(joined > 0, iterations=2)).labels
    assert ndimage.label(np.isin(found, (3, 4, 13, 14)))[1] == 1
    for digit in range(1, 6):
        assert (found[joined == 10 + digit] % 10 == digit).mean() > 0.9


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda path: Image.new("RGB", (200, 200), "green").save(path), "no blue glove"),
        (lambda path: Image.new("L", (200, 200), 128).save(path), "no blue glove"),
        (lambda path: path.write_bytes(b"not a picture"), "Cannot read"),
    ],
)
def test_a_bad_photograph_is_named(photo_folder, tmp_path, save, message):
    save(tmp_path / "bad.png")
    with pytest.raises(InputError, match=message) as caught:
        contact_maps([tmp_path / "bad.png"], photo_folder / "Neutral.JPG")
    assert "bad.png" in str(caught.value)


def test_a_neutral_glove_must_show_its_digits(photo_folder, tmp_path):
    fist = Image.new("RGB", (200, 200), "green")
    fist.paste("blue", (50, 50, 150, 150))
    fist.save(tmp_path / "fist.png")
    with pytest.raises(InputError, match="fingers apart"):
        contact_maps([photo_folder / "Neutral.JPG"], tmp_path / "fist.png")


def test_a_file_of_several_photographs_is_refused(studio, photo_folder, tmp_path):
    first, second = (studio.photograph(contact) for contact in studio.contacts[:2])
    first.save(tmp_path / "both.tif", save_all=True, append_images=[second])
    with pytest.raises(InputError, match=r"both\.tif holds 2 images"):
        contact_maps([tmp_path / "both.tif"], photo_folder / "Neutral.JPG")
