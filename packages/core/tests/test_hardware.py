"""Choosing a device, and holding float32 whatever the user's flags."""

from contextlib import ExitStack

import numpy as np
import pytest
import torch

import cortexrun
from cortexrun import hardware

backends = torch.backends
KERNELS = backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul, backends.mkldnn.conv
HABITS = {
    "none": lambda _: None,
    "old": lambda _: setattr(backends.cuda.matmul, "allow_tf32", True),
    "medium": lambda _: torch.set_float32_matmul_precision("medium"),
    "new": lambda _: setattr(backends, "fp32_precision", "tf32"),
    "new, products": lambda _: setattr(backends.cuda.matmul, "fp32_precision", "tf32"),
    "new, convolutions": lambda _: setattr(backends.cudnn.conv, "fp32_precision", "ieee"),
    "new, bfloat16": lambda _: setattr(backends.mkldnn.matmul, "fp32_precision", "bf16"),
    "double": lambda _: torch.set_default_dtype(torch.float64),
    "autocast": lambda stack: stack.enter_context(torch.autocast("cpu")),
}


def flags():
    found = [x.fp32_precision for x in (backends, *KERNELS)]
    for read in (torch.get_float32_matmul_precision, lambda: backends.cudnn.allow_tf32):
        try:
            found.append(read())
        except RuntimeError:
            found.append("mixed")
    return [*found, torch.get_default_dtype(), torch.is_autocast_enabled("cpu")]


@pytest.mark.parametrize("habit", HABITS)
def test_fits_are_the_same_whatever_the_flags_and_leave_them_as_they_were(habit):
    samples = np.random.default_rng(0).laplace(size=(3000, 40)).astype("float32")

    def responses():
        return cortexrun.fit("ica", samples, units=40, device="cpu").transform(samples)

    expected = responses()
    with hardware.full_precision(), ExitStack() as stack:  # which undoes the habit afterwards
        HABITS[habit](stack)
        before = flags()
        with hardware.full_precision():
            assert {x.fp32_precision for x in KERNELS} == {"ieee"}
            assert flags()[-4:] == ["highest", False, torch.float32, False]
        np.testing.assert_array_equal(responses(), expected)
        assert flags() == before
