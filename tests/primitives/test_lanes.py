import numpy as np
import pytest
from numba.core.errors import TypingError

from fastml._core.compile import kernel
from fastml._primitives.access import load, load_first, store, store_first
from fastml._primitives.elementary import exp
from fastml._primitives.lanes import bits, fma, largest, lowest_bit, select, smallest, total, width, zeros
from fastml._primitives.random import new_stream, shuffle
from fastml._primitives.tile import TILE_ROWS, aligned_zeros, dot_tile, tile_columns


@kernel
def summarise(values, out):
    v = load(values, 0, zeros(values.dtype, 1))
    store(out, 0, select(v > 0, fma(v, v, 1), -abs(v) / 2))
    return width(v), total(v), smallest(v), largest(v), bits(v < 0), lowest_bit(bits(v < 0))


@kernel
def exponentials(values, out):
    like = zeros(values.dtype, 2)
    for i in range(0, len(values), width(like)):
        store_first(out, i, exp(load_first(values, i, like, len(values) - i)), len(values) - i)


@kernel
def product(A, B, out):
    tile = dot_tile(A, 0, B, 0)
    for row in range(TILE_ROWS):
        store(out, (row, 0), tile[row])


@kernel
def copy_lanes(source, target):
    store(target, 0, load(source, 0, zeros(np.float32, 1)))


def test_arithmetic_masks_and_reductions():
    values, out = np.tile(np.float32([3, -4, 7, -2]), 4), np.zeros(16, np.float32)
    count, added, low, high, mask, first = summarise(values, out)
    assert (added, low, high, first) == (count, -4, 7, 1)
    assert mask == 0xAAAA & (2**count - 1)
    assert out.tolist() == [10, -2, 50, -1] * (count // 4) + [0] * (16 - count)


@pytest.mark.parametrize(("dtype", "limit"), [(np.float32, 85), (np.float64, 700)])
def test_exp_is_within_two_units_and_writes_no_further_than_asked(dtype, limit):
    values = np.r_[np.linspace(-limit, limit, 1001), np.nan, np.inf, -np.inf, -1e4].astype(dtype)
    out = np.full(len(values) + 1, 5, dtype)
    exponentials(values, out)
    np.testing.assert_allclose(out[:-5], np.exp(values[:-4].astype(float)), rtol=2 * np.finfo(dtype).eps)
    np.testing.assert_array_equal(out[-5:], [np.nan, np.inf, 0, 0, 5])


@pytest.mark.parametrize(("dtype", "order"), [(np.float32, "C"), (np.float64, "F")])
def test_tile_is_a_matrix_product(dtype, order):
    rng = np.random.default_rng(0)
    A, B = rng.integers(-9, 9, (TILE_ROWS, 37)), rng.integers(-9, 9, (37, tile_columns(dtype)))
    out = aligned_zeros((TILE_ROWS, tile_columns(dtype)), dtype)
    product(A.astype(dtype, order=order), B.astype(dtype), out)
    assert out.ctypes.data % 64 == 0
    np.testing.assert_array_equal(out, A @ B)


def test_unsafe_access_is_refused_at_typing_time():
    good = np.zeros(64, np.float32)
    frozen = np.frombuffer(good.tobytes(), np.float32)
    for source, target, cause in [
        (good[::2], good, "C-ordered"),
        (good, frozen, "writable"),
        (np.zeros(64), good, "lose digits"),
    ]:
        with pytest.raises(TypingError, match=cause):
            copy_lanes(source, target)


def test_shuffle_draws_every_order_equally_often():
    stream, counts = new_stream(0), {}
    for _ in range(6000):
        values = np.arange(3)
        shuffle(values, stream)
        counts[tuple(values)] = counts.get(tuple(values), 0) + 1
    assert len(counts) == 6
    assert all(900 < count < 1100 for count in counts.values())
