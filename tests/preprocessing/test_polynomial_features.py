import math
import pickle
from itertools import combinations, combinations_with_replacement

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.utils.estimator_checks import check_estimator

from fastml.preprocessing import PolynomialFeatures


def test_estimator_checks():
    check_estimator(PolynomialFeatures(), on_skip=None)


@given(
    st.integers(1, 5),
    st.integers(0, 4),
    st.integers(1, 3),
    st.booleans(),
    st.booleans(),
    st.sampled_from("CF"),
)
def test_terms_are_the_products_in_order(n_columns, lowest, more, distinct, bias, order):
    X = np.random.default_rng(0).integers(-5, 6, (131, n_columns))
    choose = combinations if distinct else combinations_with_replacement
    terms = [()] * bias
    terms += [t for size in range(max(lowest, 1), lowest + more + 1) for t in choose(range(n_columns), size)]
    model = PolynomialFeatures(
        (lowest, lowest + more), interaction_only=distinct, include_bias=bias, order=order
    )
    found = pickle.loads(pickle.dumps(model.fit(X))).transform(X)
    assert_array_equal(found, [[math.prod(row[c] for c in term) for term in terms] for row in X.tolist()])
    assert found.flags[order]
    assert model.powers_.tolist() == [[term.count(c) for c in range(n_columns)] for term in terms]


def test_names():
    names = PolynomialFeatures((3, 3)).fit([[1, 2]]).get_feature_names_out(["a", "b"])
    assert names.tolist() == ["1", "a^3", "a^2 b", "a b^2", "b^3"]


@pytest.mark.parametrize(("degree", "distinct"), [(10, False), (10**9, False), (500, True)])
def test_a_huge_expansion_is_refused(degree, distinct):
    with pytest.raises(MemoryError, match="Lower the degree"):
        PolynomialFeatures(degree, interaction_only=distinct).fit(np.ones((2, 1000)))


@pytest.mark.parametrize("degree", [-1, 2.5, (3, 2), (1, 2, 3)])
def test_bad_degrees(degree):
    with pytest.raises(ValueError, match="degree"):
        PolynomialFeatures(degree).fit([[1.0]])
