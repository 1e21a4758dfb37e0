import pickle
from itertools import product

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning

from fastml.reinforcement import QLearning, TransitionTables, _play, evaluate_policy, value_iteration
from fastml.reinforcement._tables import find_tables


class Corridor:
    """Cells 10 to 13. Action 6 moves on and 5 stays; the last cell pays 1."""

    observation_space, action_space = gym.spaces.Discrete(4, start=10), gym.spaces.Discrete(2, start=5)

    def reset(self, seed=None):
        self.cell = 10
        return self.cell, {}

    def step(self, action):
        self.cell += action - 5
        return self.cell, self.cell == 13, self.cell == 13, False, {}


def random_world(seed, n_states, n_actions):
    random = np.random.default_rng(seed)
    return random.dirichlet(np.ones(n_states), (n_states, n_actions)), random.normal(
        size=(n_states, n_actions)
    )


@given(st.integers(0, 1000), st.integers(1, 4), st.integers(1, 3), st.sampled_from([0, 0.5, 0.9]))
def test_value_iteration_finds_the_best_of_all_policies(seed, n_states, n_actions, discount):
    (moves, rewards), states = random_world(seed, n_states, n_actions), np.arange(n_states)
    policies = list(product(range(n_actions), repeat=n_states))
    values = [
        np.linalg.solve(np.eye(n_states) - discount * moves[states, p], rewards[states, p]) for p in policies
    ]
    world = TransitionTables.from_arrays(moves, rewards)
    np.testing.assert_allclose(value_iteration(world, discount).values, np.max(values, axis=0), atol=1e-8)
    np.testing.assert_allclose(evaluate_policy(world, policies[-1], discount).values, values[-1], atol=1e-8)


def test_known_values():
    assert value_iteration(gym.make("CliffWalking-v1"), 1).start_value == -13
    assert value_iteration(gym.make("FrozenLake-v1"), 1).start_value == pytest.approx(14 / 17)
    moves = [[[0.5, 0.5]], [[0, 0]]]
    world = TransitionTables.from_arrays(moves, [[[1, 3]], [[9, 9]]], terminal=[1])
    assert value_iteration(world, 1).values.tolist() == pytest.approx([4, 0])
    with pytest.warns(ConvergenceWarning):
        value_iteration(TransitionTables([[[(1, 0, 1, False)]]]), 1, max_iter=50)


@pytest.mark.parametrize("name", ["4x4", "8x8"])
@pytest.mark.parametrize("slippery", [False, True])
def test_with_no_discount_the_policy_earns_its_values(name, slippery):
    env = gym.make("FrozenLake-v1", map_name=name, is_slippery=slippery)
    best = value_iteration(env, 1, tol=0)
    np.testing.assert_allclose(evaluate_policy(env, best.policy, 1).values, best.values, atol=1e-6)


def test_terminal_states_in_any_form():
    def build(terminal):
        return TransitionTables.from_arrays([[[0, 1]], [[0, 1]]], [[3], [9]], terminal=terminal)

    for terminal in (1, {1}, [False, True], np.array([1])):
        assert value_iteration(pickle.loads(pickle.dumps(build(terminal))), 1).start_value == 3
    for terminal in (2, [-1], [True]):
        with pytest.raises(ValueError, match="terminal"):
            build(terminal)


@pytest.mark.parametrize("discount", [0.9, 0.99])
@pytest.mark.parametrize("name", ["FrozenLake-v1", "CliffWalking-v1", "CliffWalkingSlippery-v1", "Taxi-v4"])
def test_defaults_come_within_five_percent(name, discount):
    env = gym.make(name)
    best = value_iteration(env, discount).start_value
    for seed in range(3):
        agent = QLearning(discount, random_state=seed).fit(env)
        assert evaluate_policy(env, agent.policy_, discount).start_value == pytest.approx(best, rel=0.05)
        assert find_tables(env).start @ agent.q_values_.max(axis=1) == pytest.approx(best, rel=0.05)


def test_a_time_limit_is_not_an_ending():
    world = TransitionTables.from_arrays(*random_world(0, 9, 3))
    agent = QLearning(0.8, n_steps=500_000, max_steps=5, final_epsilon=1, random_state=0).fit(world)
    np.testing.assert_allclose(agent.q_values_, value_iteration(world, 0.8).q_values, atol=0.06)
    assert len(agent.reward_curve_) == 100_000


def test_the_update_by_hand():
    world = TransitionTables([[[(1, 1, 2, False)]], [[(1, 1, 8, True)]]])
    agent = QLearning(0.5, n_episodes=2, learning_rate=0.25).fit(world)
    assert agent.q_values_.tolist() == [[0.5 + 0.25 * (2 + 0.5 * 2 - 0.5)], [3.5]]
    assert agent.reward_curve_.tolist() == [10, 10]


def test_any_discrete_environment_is_played_through_step():
    agent = pickle.loads(pickle.dumps(QLearning(0.5, n_episodes=300, random_state=0).fit(Corridor())))
    np.testing.assert_allclose(agent.q_values_, [[1 / 8, 1 / 4], [1 / 4, 1 / 2], [1 / 2, 1], [0, 0]])
    assert agent.predict([10, 12]).tolist() == [6, 6]
    assert agent.reward_curve_.tolist() == [1] * 300
    with pytest.raises(ValueError, match="from 10 to 13"):
        agent.predict(9)


def test_blackjack_has_observations_of_three_parts():
    agent = QLearning(1, n_episodes=3000, random_state=0).fit(gym.make("Blackjack-v1"))
    assert agent.q_values_.shape == (32 * 11 * 2, 2)
    assert agent.predict((20, 10, 0)) == 0
    assert agent.predict([(20, 10, False), (19, 10, False)]).tolist() == [0, 0]
    with pytest.raises(ValueError, match="from 0 to 31, then"):
        agent.predict((20, 11, 0))


def test_actions_of_several_parts_and_an_old_generator():
    class Echo:
        observation_space = action_space = gym.spaces.MultiDiscrete([2, 3], start=[-1, 4])

        def reset(self, seed=None):
            self.random = self.random if seed is None else np.random.RandomState(seed)
            self.asked = self.random.randint([-1, 4], [1, 7])
            return self.asked, {}

        def step(self, action):
            return self.asked, (action == self.asked).all(), True, False, {}

    agent, asked = (
        QLearning(n_episodes=1000, random_state=2**40).fit(Echo()),
        list(product([-1, 0], [4, 5, 6])),
    )
    np.testing.assert_array_equal(agent.predict(asked), asked)
    assert agent.policy_.tolist() == list(range(6))


def test_whatever_the_tables_do_not_show_is_played():
    doubled = gym.wrappers.TransformReward(gym.make("FrozenLake-v1", is_slippery=False), lambda r: 2 * r)
    assert QLearning(0.9, n_steps=20_000, random_state=0).fit(doubled).q_values_[0].max() == pytest.approx(
        2 * 0.9**5, rel=0.01
    )
    assert find_tables(gym.make("Taxi-v4", fickle_passenger=True)) is None
    limited = gym.wrappers.TimeLimit(gym.make("CliffWalking-v1").unwrapped, 3)
    assert QLearning(n_episodes=10, max_steps=50).fit(limited).visits_.sum() == 30


def test_the_length_of_a_compiled_call_changes_nothing(monkeypatch, capsys):
    agent, env = QLearning(n_episodes=50, random_state=0, verbose=True), gym.make("Taxi-v4")
    curve, values = agent.fit(env).reward_curve_, agent.q_values_
    assert "50/50" in capsys.readouterr().err
    monkeypatch.setattr(_play, "ACTIONS_PER_CALL", 1234)
    np.testing.assert_array_equal(agent.fit(env).reward_curve_, curve)
    np.testing.assert_array_equal(agent.q_values_, values)


@pytest.mark.parametrize(
    ("outcome", "message"),
    [((0.9, 0, 0, False), "sum to 1"), ((1, 1, 0, False), "next state"), ((1, 0, np.nan, False), "reward")],
)
def test_bad_tables(outcome, message):
    with pytest.raises(ValueError, match=f"State 0, action 1 has .*{message}"):
        TransitionTables([[[(1, 0, 0, True)], [outcome]]])


def test_bad_environments():
    with pytest.raises(TypeError, match="Discrete observation_space"):
        QLearning().fit(gym.make("CartPole-v1"))
    with pytest.raises(TypeError, match="vector of environments"):
        QLearning().fit(gym.make_vec("FrozenLake-v1", 2))
    short = Corridor()
    short.observation_space = gym.spaces.Discrete(2, start=10)
    with pytest.raises(ValueError, match="observation 12"):
        QLearning().fit(short)
    with pytest.raises(ValueError, match="start"):
        TransitionTables([[[(1, 0, 0, True)]]], start=1)
