"""Which folders are the classes, and which output of a trained network stands for each."""

import itertools

import numpy as np
import pytest
from PIL import Image

import cortexrun
from cortexrun import InputError
from cortexrun_vision_cnnex.data import sets
from cortexrun_vision_cnnex.robustness.class_outputs import match

NETWORK = """
import torch

class Greys(torch.nn.Module):
    # Output k is for images of grey 15 + 20 k, standardised by `mean` and `std`.
    def __init__(self, mean=0, std=1):
        super().__init__()
        self.conv = torch.nn.Conv2d(3, 1, 1, bias=False)
        torch.nn.init.constant_(self.conv.weight, 1 / 3)
        self.register_buffer("greys", ((15 + 20 * torch.arange(12)) / 255 - mean) / std)

    def forward(self, x):
        assert x.shape[2] in (16, 72), "trained on another size"
        return -(self.conv(x).mean((2, 3)) - self.greys).abs()

def standardised():
    return Greys(0.4, 0.2)

def like_timm():
    net = standardised()
    net.pretrained_cfg = {"mean": (0.4, 0.4, 0.4), "std": (0.2, 0.2, 0.2)}
    return net

def like_transformers():
    net = standardised()
    net.main_input_name = "pixel_values"
    return net
"""
NUMBERS = [str(k) for k in range(12)]


def write(root, greys, each=10, side=16):
    """Write a folder of images for each name, of that brightness."""
    rng = np.random.default_rng(0)
    for (name, grey), index in itertools.product(greys.items(), range(each)):
        (root / name).mkdir(parents=True, exist_ok=True)
        pixels = (grey + rng.integers(-2, 3, (side, side, 3))).astype(np.uint8)
        Image.fromarray(pixels).save(root / name / f"{index}.png")
    return str(root)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Test the perfect network on folders, given each one's true output. All paths use ~."""
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    (tmp_path / "net.py").write_text(NETWORK)

    def run(outputs, build="Greys", side=16, **flags):
        greys = {name: 15 + 20 * k for name, k in outputs.items()}
        write(tmp_path / "data", greys, each=36 // len(greys), side=side)
        settings = {"data": "~/data", "network": f"~/net.py:{build}", "layers": "conv"}
        return cortexrun.run("vision-cnnex", **settings | flags)

    return run


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("train_set/{}", "test_set/{}"),
        ("Training Data/{}", "Validation Data/{}"),
        ("TrainSet/{}", "testset/{}"),
        ("seg_train/seg_train/{}", "seg_test/seg_test/{}"),
        ("archive/pets/train2017/{}", "archive/pets/val2017/{}"),
        ("images-TRAIN/{}", "hold_out/{}"),
        ("{}/train", "{}/test"),
    ],
)
def test_splits_under_any_usual_name_are_not_classes(tmp_path, train, test):
    greys = {train.format("cat"): 50, train.format("dog"): 100}
    greys |= {test.format("cat"): 150, test.format("dog"): 200}
    found = sets.load(write(tmp_path, greys))
    assert found.class_names == {0: "cat", 1: "dog"}
    for split, darkest in ((found.train, 50), (found.test, 150)):
        seen = split.images.float().mean(dim=(1, 2, 3))
        assert np.allclose(seen, darkest + 50 * split.labels, atol=1)


@pytest.mark.parametrize(
    ("folders", "classes"),
    [
        (["car", "plane", "train"], ["car", "plane", "train"]),
        (["control", "test"], ["control", "test"]),
        (["bullet_train", "cat", "test_tube"], ["bullet_train", "cat", "test_tube"]),
        (["cat/2019", "cat/2020", "dog/2021"], ["cat", "dog"]),
        (["train/a", "train/b", "val/a", "val/b", "test"], ["a", "b"]),
        (["10", "2", "1"], ["1", "2", "10"]),
    ],
)
def test_the_classes_of_a_tree(tmp_path, folders, classes):
    found = sets.load(write(tmp_path, dict.fromkeys(folders, 100)))
    assert list(found.class_names.values()) == classes


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (["train_set", "test_set"], "named like a split"),
        (["cat", "dog", "test"], "named like a split"),
        (["cat", "dog", "val/cat", "val/dog"], "named like a split"),
        (["fold1/cat", "fold1/dog", "fold2/cat", "fold2/dog"], "either pair could be the classes"),
        (["train/cat", "train/dog", "exam/cat", "exam/dog"], "exam lies beside train"),
        (["train/cat", "train/dog", "test_a/cat", "test_b/cat"], "both look like test"),
    ],
)
def test_a_tree_in_doubt_is_refused(tmp_path, folders, message):
    with pytest.raises(InputError, match=message):
        sets.load(write(tmp_path, dict.fromkeys(folders, 100), each=1))


@pytest.mark.parametrize(("order", "names"), [("natural", NUMBERS), ("text", sorted(NUMBERS))])
def test_an_order_in_doubt_is_asked_for_and_then_printed(run, order, names):
    outputs = {name: k for k, name in enumerate(names)}
    with pytest.raises(InputError, match=r"order .* in doubt.*--class-order"):
        run(outputs)
    result = run(outputs, class_order=order)
    assert result.metrics["cnn/none/clean"] == 100
    assert result.tables["classes"].rows["class"].tolist() == names
    printed = "0, 1, 2, 3, " if order == "natural" else "0, 1, '10' (output 2), "
    assert any(printed in note for note in result.notes)


@pytest.mark.parametrize(
    ("build", "flags"), [("like_timm", {}), ("standardised", {"mean": 0.4, "std": 0.2})]
)
def test_a_pretrained_network_on_some_of_its_classes(run, build, flags):
    """Its images keep their size, and noise in pixel units gives the same scores either way."""
    outputs = {"002": 2, "007": 7, "10": 10}
    found, plain = run(outputs, build, 72, **flags).metrics, run(outputs, side=72).metrics
    assert found["cnn/none/clean"] == 100
    assert found["cnn/none/spn_0.5"] < 100
    assert all(x == plain[name] for name, x in found.items() if name.startswith("cnn/"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_of_classes_as_people_save_it(tmp_path, encoding):
    lines = ["n01440764 tench, Tinca tinca", "tiger shark", "tiger ", "élan", "crane", "crane", ""]
    (file := tmp_path / "classes.txt").write_bytes("\r\n".join([*lines, ""]).encode(encoding))
    names = ["n01440764", "Tiger_Shark", "tiger", "e\u0301lan"]
    assert list(match(names, 6, "auto", str(file)).values()) == [0, 1, 2, 3]
    for names in (["crane"], ["shark"], ["tench", "n01440764"]):
        with pytest.raises(InputError, match="no single line"):
            match(names, 6, "auto", str(file))
    with pytest.raises(InputError, match="6 lines, but --network gives 5"):
        match(["tiger"], 5, "auto", str(file))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({}, "12 scores, but the data has 2 classes.*--classes"),
        ({"classes": "~/absent.txt"}, "absent.txt"),
        ({"build": "like_transformers"}, "--mean and --std"),
        ({"mean": 0.5}, "both --mean and --std"),
        ({"layers": "cnv"}, "no layer 'cnv'"),
        ({"side": 20}, "another size"),
    ],
)
def test_a_network_is_refused_before_the_images_are_read(run, tmp_path, flags, message):
    (tmp_path / "data" / "dog").mkdir(parents=True)
    (tmp_path / "data" / "dog" / "unreadable.png").write_bytes(b"not an image")
    with pytest.raises(InputError, match=message):
        run({"cat": 0, "dog": 1}, **flags)


def test_no_size_is_guessed_for_a_trained_network(run, tmp_path):
    write(tmp_path / "data", {"5": 115}, each=1, side=80)
    with pytest.raises(InputError, match="Give --side"):
        run({"0": 0, "1": 1})
