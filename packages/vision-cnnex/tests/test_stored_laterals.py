"""Laterals that earlier releases saved load, and give the outputs that they gave."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from cortexrun_vision_cnnex import load_laterals

STORED = Path(__file__).parent / "stored" / "format-1"


def architecture():
    first = nn.Conv2d(3, 6, 3, padding=1), nn.BatchNorm2d(6), nn.ReLU()
    head = nn.AdaptiveAvgPool2d(3), nn.Flatten(), nn.Linear(45, 4)
    return nn.Sequential(*first, nn.Conv2d(6, 5, 3), nn.ReLU(), *head)


@pytest.mark.parametrize("name", ["context", "context-two-layers", "paper"])
def test_stored_laterals_give_their_outputs_also_when_saved_again(name, tmp_path):
    stored = load_file(STORED / "outputs.safetensors")
    model = load_laterals(architecture(), STORED / f"{name}.safetensors")
    model.save(tmp_path / "again.safetensors")
    again = load_laterals(architecture(), tmp_path / "again.safetensors")
    plain = architecture().eval()
    plain.load_state_dict(model.net.state_dict())
    assert (plain(stored["inputs"]) - stored[name]).abs().max() > 1e-4  # the laterals take part
    for loaded in (model, again):
        assert torch.allclose(loaded(stored["inputs"]), stored[name], rtol=0, atol=2e-6)
