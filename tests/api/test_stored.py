"""Stored models. Running this module adds a sample for each model that has none in the current format."""

import io
import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest

from fastml._core.estimator import FORMAT
from fastml.associative import HopfieldNetwork
from fastml.bayes import BayesianNetwork
from fastml.monitoring import DriftMonitor
from fastml.reinforcement import QLearning, TransitionTables
from tests.api.catalogue import CLASSES, make, make_data, output

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

SAMPLES = Path(__file__).with_name("stored")
PATTERNS = np.random.default_rng(0).choice([-1, 1], (3, 24))
ERRORS = np.random.default_rng(0).normal(size=200)
WORLD = TransitionTables([[[(1.0, 0, 5.0, True)], [(0.8, 0, 2.0, False), (0.2, 0, 0.0, True)]]], start=0)
# For each model that does not learn from (X, y): how to build one, and what to ask it.
OTHERS = {
    "BayesianNetwork": (
        lambda: BayesianNetwork([("a", "b")]).fit({"a": [0, 0, 1, 1, 1], "b": [0, 1, 1, 1, 0]}),
        lambda model: list(model.query("a", evidence={"b": 1}).values()),
    ),
    "DriftMonitor": (
        lambda: DriftMonitor(ERRORS, np.zeros(200)),
        lambda model: np.array(model.update(2 * ERRORS[:20], np.zeros(20)), dtype=float),
    ),
    "HopfieldNetwork": (
        lambda: HopfieldNetwork().fit(PATTERNS),
        lambda model: model.energy(PATTERNS[:, ::-1]),
    ),
    "QLearning": (
        lambda: QLearning(0.9, n_steps=100, random_state=0).fit(WORLD),
        lambda model: model.q_values_[0, model.predict(0)],
    ),
}
NAMES = sorted(CLASSES | OTHERS)


def build(name):
    return OTHERS[name][0]() if name in OTHERS else make(name).fit(*make_data(name, 30))


def answer(name, model):
    return np.asarray(
        OTHERS[name][1](model) if name in OTHERS else output(model, make_data(name, 6)[0] + 0.25)
    )


@pytest.mark.parametrize("name", NAMES)
def test_samples_of_every_format_still_answer_the_same(name):
    assert (SAMPLES / f"format-{FORMAT}" / f"{name}.pickle").exists()
    for sample in SAMPLES.glob(f"*/{name}.pickle"):
        model, expected = pickle.loads(sample.read_bytes())
        np.testing.assert_allclose(answer(name, model), expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", NAMES)
def test_a_pickle_names_only_the_public_class_and_numpy(name):
    named = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            named.add((module, name))
            return super().find_class(module, name)

    model = build(name)
    answer(name, model)  # Fills whatever the model caches.
    Recorder(io.BytesIO(pickle.dumps(model))).load()
    assert {entry for entry in named if not entry[0].startswith(("numpy", "builtins"))} == {
        (type(model).__module__, name)
    }
    assert "._" not in type(model).__module__


@pytest.mark.parametrize("name", NAMES)
def test_a_memory_mapped_model_answers_the_same(name, tmp_path):
    model = build(name)
    joblib.dump(model, tmp_path / "model")
    np.testing.assert_array_equal(
        answer(name, joblib.load(tmp_path / "model", mmap_mode="r")), answer(name, model)
    )


@pytest.mark.parametrize("name", NAMES)
def test_a_newer_format_is_refused(name):
    model = build(name)
    with pytest.raises(ValueError, match="format"):
        type(model).__new__(type(model)).__setstate__(model.__getstate__() | {"format": FORMAT + 1})


@pytest.mark.parametrize(
    ("name", "attribute"),
    [("KNeighborsClassifier", "_rows_"), ("KMeans", "cluster_centers_"), ("SVC", "support_vectors_")],
)
def test_state_of_the_wrong_shape_is_refused(name, attribute):
    model = build(name)
    state = model.__getstate__()
    with pytest.raises(ValueError, match="damaged"):
        type(model).__new__(type(model)).__setstate__(state | {attribute: state[attribute][:, :-1]})


if __name__ == "__main__":
    folder = SAMPLES / f"format-{FORMAT}"
    folder.mkdir(parents=True, exist_ok=True)
    for name in NAMES:
        if not (path := folder / f"{name}.pickle").exists():
            path.write_bytes(pickle.dumps((build(name), answer(name, build(name))), protocol=5))
