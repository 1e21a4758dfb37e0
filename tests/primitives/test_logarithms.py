import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from fastml._core.compile import kernel
from fastml._primitives.access import load, store
from fastml._primitives.elementary import log, log1p, sigmoid
from fastml._primitives.lanes import width, zeros


@kernel
def apply_all(x, out):
    like = zeros(x.dtype, 1)
    for i in range(0, len(x), width(like)):
        store(out, (0, i), log(load(x, i, like)))
        store(out, (1, i), log1p(load(x, i, like)))
        store(out, (2, i), sigmoid(load(x, i, like)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_match_the_c_library(dtype):
    info = np.finfo(dtype)
    special = [0, -1, -2, 1, np.inf, -np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal]
    x = np.concatenate([special, np.geomspace(1e-37, 1e37, 502), np.linspace(-30, 3, 512)]).astype(dtype)
    out = np.empty((3, len(x)), dtype)
    apply_all(x, out)
    with np.errstate(all="ignore"):
        expected = [function(x.astype(float)) for function in (np.log, np.log1p, expit)]
    assert_allclose(out, expected, rtol=4 * info.eps)
