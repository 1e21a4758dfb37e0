import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning

from fastml.associative import HopfieldNetwork


def patterns(count, neurons, seed=0):
    return np.random.default_rng(seed).choice([-1.0, 1.0], (count, neurons))


def hide(rows, share=0.25):
    return np.where(np.random.default_rng(1).random(rows.shape) < share, np.nan, rows)


@pytest.mark.parametrize("seed", range(5))
def test_the_default_recalls_forty_patterns_of_two_hundred_bits(seed):
    stored = patterns(40, 200, seed)
    memory = HopfieldNetwork().fit(stored)
    np.testing.assert_array_equal(memory.recall(hide(stored)), stored)
    noisy = stored * np.where(np.random.default_rng(1).random(stored.shape) < 0.08, -1, 1)
    np.testing.assert_array_equal(memory.recall(noisy), stored)


@given(st.integers(1, 14), st.integers(1, 40), st.integers(1, 70), st.booleans())
def test_hebbian_recall_is_the_textbook_loop(count, neurons, n_probes, clamp):
    stored, probes = patterns(count, neurons), hide(patterns(n_probes, neurons, 2))
    weights = stored.T @ stored - count * np.eye(neurons)
    states, before = np.nan_to_num(probes), None
    while not np.array_equal(states, before):
        before = states.copy()
        for i in range(neurons):
            field = states @ weights[i]
            turned = np.sign(np.where(field, field, states[:, i] + 0.5))
            states[:, i] = np.where(clamp & ~np.isnan(probes[:, i]), states[:, i], turned)
    memory = HopfieldNetwork("hebbian").fit(stored)
    np.testing.assert_array_equal(memory.recall(probes, clamp=clamp), states)
    np.testing.assert_allclose(memory.weights_, weights / neurons, atol=1e-12)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("rule", ["projection", "hebbian"])
def test_energy_never_rises(rule):
    memory, states = HopfieldNetwork(rule, max_iter=1).fit(patterns(25, 100)), hide(patterns(200, 100, 3))
    energies = [memory.energy(states)]
    for _ in range(12):
        states = memory.recall(states)
        energies.append(memory.energy(states))
    assert (np.diff(energies, axis=0) <= 1e-9).all()
    assert (energies[-1] < energies[0]).all()
    np.testing.assert_allclose(energies[-1], -np.einsum("pi,ij,pj->p", states, memory.weights_, states) / 2)


def test_hebbian_capacity_is_near_fourteen_in_a_hundred():
    def share_kept(load):
        stored = patterns(int(load * 2000), 2000)
        recalled = HopfieldNetwork("hebbian", max_iter=500).fit(stored).recall(stored[:64])
        return ((recalled * stored[:64]).mean(axis=1) > 0.9).mean()

    assert share_kept(0.12) > 0.95
    assert share_kept(0.18) < 0.1


def test_repeated_patterns_and_a_full_memory():
    stored = patterns(5, 60)
    np.testing.assert_array_equal(HopfieldNetwork().fit(np.tile(stored, (3, 1))).recall(hide(stored)), stored)
    probes = patterns(9, 12, 4)  # With every direction stored, every state is stable.
    np.testing.assert_array_equal(HopfieldNetwork().fit(patterns(50, 12)).recall(probes), probes)


def test_bits_layouts_threads_and_pickles():
    stored = patterns(30, 90) > 0
    memory, probes = HopfieldNetwork(n_jobs=1).fit(stored), hide(np.tile(stored, (100, 1)), 0.6)
    wanted = memory.recall(probes)
    assert set(np.unique(wanted)) == {0, 1}
    copy = pickle.loads(pickle.dumps(memory)).set_params(n_jobs=3)
    np.testing.assert_array_equal(copy.recall(np.asfortranarray(probes, np.float32)), wanted)
    np.testing.assert_array_equal(copy.recall(probes[77]), wanted[77])


def test_errors_and_the_warning():
    memory = HopfieldNetwork(max_iter=1).fit(patterns(2, 4))
    for wrong in (0, 1 + 1e-12, np.inf):
        with pytest.raises(ValueError, match="Row 0, column 2"):
            memory.recall([1, 1, wrong, 1])
    with pytest.raises(ValueError, match="3 features"):
        memory.recall([1, 1, 1])
    with pytest.raises(ValueError, match="Row 0, column 1, is 0"):
        HopfieldNetwork().fit([[-1, 0, 1]])
    with pytest.warns(ConvergenceWarning):
        memory.recall([np.nan] * 4)
