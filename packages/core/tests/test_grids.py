import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from cortexrun.support.grids import block_means


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(5, 17), st.integers(5, 17), st.integers(1, 5))
def test_each_value_is_the_mean_of_its_block(rows, columns, side):
    sheets = np.random.default_rng(0).integers(256, size=(2, rows, columns), dtype=np.uint8)
    means = block_means(sheets, side)
    assert means.shape == (2, rows // side, columns // side)
    for sheet, row, column in np.ndindex(means.shape):
        block = sheets[sheet, row * side :, column * side :][:side, :side]
        assert np.isclose(means[sheet, row, column], block.mean())
