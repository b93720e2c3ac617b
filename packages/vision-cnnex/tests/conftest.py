import gzip

import numpy as np
import pytest
import torch

from cortexrun_vision_cnnex.cnn import training
from cortexrun_vision_cnnex.data import sets
from cortexrun_vision_cnnex.settings import Training


@pytest.fixture(scope="session")
def digits():
    return sets.load("digits")


@pytest.fixture(scope="session")
def trained(digits):
    recipe = training.Recipe(Training(), "none", 0)
    return training.train(digits.train.images, digits.train.labels, 10, recipe)


@pytest.fixture
def uniform():
    generator = torch.Generator().manual_seed(0)
    return lambda *shape: torch.rand(shape, generator=generator)


@pytest.fixture
def write_idx():
    def write(path, array):
        header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        content = header + np.asarray(array, np.uint8).tobytes()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)

    return write


@pytest.fixture
def small_set(tmp_path, digits, write_idx):
    """A folder of 200 training and 64 test digits, at half the size and padded to 16 x 16."""
    for prefix, split in (("train", digits.train[:200]), ("t10k", digits.test[:64])):
        images = np.pad(split.images[:, 0, ::2, ::2].numpy(), ((0, 0), (1, 1), (1, 1)))
        write_idx(tmp_path / "small" / f"{prefix}-images-idx3-ubyte.gz", images)
        write_idx(tmp_path / "small" / f"{prefix}-labels-idx1-ubyte.gz", split.labels.numpy())
    return tmp_path / "small"
