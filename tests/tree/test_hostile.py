"""Seeded mixtures of awkward data and settings. Also worth running on a build with a sanitizer."""

import numpy as np
import pytest

from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor


def column(rng, n_rows):
    normal = rng.normal(size=n_rows)
    kinds = [
        normal,
        np.zeros(n_rows),
        normal.round(),
        normal * (normal > 1),
        1.7e9 + normal,
        normal * 10.0 ** rng.integers(-30, 30, n_rows),
        rng.choice([-3e38, -0.0, 0.0, 1e-45, 3e38], n_rows),
    ]
    return np.where(
        rng.random(n_rows) < rng.choice([0, 0, 0, 0.3, 1]), np.nan, kinds[rng.integers(len(kinds))]
    )


def draw_case(rng, most_rows):
    def pick(*options):
        return options[rng.integers(len(options))]

    n_rows, n_columns, n_outputs = int(most_rows ** rng.random()), pick(1, 3, 14), pick(1, 1, 3)
    X = np.column_stack([column(rng, n_rows) for _ in range(n_columns)])
    n_labels = pick(2, 2, 3, 40)
    y = rng.integers(1, n_labels + 1, (n_rows, n_outputs))
    weights = pick(
        None, rng.integers(3, size=n_rows) + (np.arange(n_rows) == 0), 1e8 ** rng.normal(size=n_rows)
    )
    criterion = pick("gini", "entropy", "squared_error", "poisson", "absolute_error")
    may_constrain = n_outputs == 1 and n_labels == 2 and criterion != "absolute_error"
    model = (DecisionTreeClassifier if criterion in ("gini", "entropy") else DecisionTreeRegressor)(
        criterion=criterion,
        splitter=pick("best", "best", "random"),
        max_depth=pick(30, 30, 3),
        max_features=pick(None, None, 1, 0.5),
        max_leaf_nodes=pick(None, None, 2, 60),
        min_samples_leaf=pick(1, 1, 4),
        min_weight_fraction_leaf=pick(0, 0, 0.05),
        ccp_alpha=pick(0, 0, 0.001),
        monotonic_cst=pick(None, rng.integers(-1, 2, n_columns)) if may_constrain else None,
        random_state=0,
    )
    return model, np.asarray(X, pick(np.float32, np.float64), pick("C", "F")), y, weights


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize(
    ("count", "most_rows"), [(200, 300), pytest.param(300, 30_000, marks=pytest.mark.slow)]
)
def test_rows_reach_the_nodes_that_counted_them_at_any_thread_count(count, most_rows):
    for seed in range(count):
        model, X, y, weights = draw_case(np.random.default_rng(seed), most_rows)
        alone = model.set_params(n_jobs=1).fit(X, y, weights).nodes_
        for name, array in model.set_params(n_jobs=4).fit(X, y, weights).nodes_.items():
            np.testing.assert_array_equal(array, alone[name], f"{name}, seed {seed}")
            assert not np.isnan(array).any(), (name, seed)
        passing = model.decision_path(X if weights is None else X[weights > 0]).sum(axis=0).A1
        np.testing.assert_array_equal(passing, model.tree_.n_node_samples, f"seed {seed}")
