"""A grid world: Q-learning finds by trial and error what value iteration works out from the map."""

import matplotlib.pyplot as plt
import numpy as np

from fastml.reinforcement import QLearning, TransitionTables, evaluate_policy, value_iteration

MAP = np.array([list(row) for row in ("........", "..#...#.", "..#.X...", "........", "S.XXXX.G")])
MOVES = {"←": (0, -1), "↓": (1, 0), "→": (0, 1), "↑": (-1, 0)}
ENDINGS = {"G": 20.0, "X": -20.0}  # The goal and the pits. Any other step costs 1, and # is a wall.
DISCOUNT = 0.97


def outcome(state: int, move: int, chance: float) -> tuple[float, int, float, bool]:
    cell = np.add(divmod(state, MAP.shape[1]), list(MOVES.values())[move % 4])
    following = int(np.ravel_multi_index(tuple(cell), MAP.shape, mode="clip"))
    following = state if MAP.flat[following] == "#" else following
    return chance, following, ENDINGS.get(MAP.flat[following], -1.0), MAP.flat[following] in ENDINGS


# One move in five slips to a side.
outcomes = [
    [
        [outcome(state, move, 0.8), outcome(state, move - 1, 0.1), outcome(state, move + 1, 0.1)]
        for move in range(4)
    ]
    for state in range(MAP.size)
]
world = TransitionTables(outcomes, start=int(np.argmax(MAP == "S")))

agent = QLearning(DISCOUNT, n_episodes=50_000, final_epsilon=0, random_state=0).fit(world)
print(f"The learnt policy is worth {evaluate_policy(world, agent.policy_, DISCOUNT).start_value:.2f}")
print(f"The best possible is worth {value_iteration(world, DISCOUNT).start_value:.2f}")

figure, (grid, curve) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
open_cells = np.isin(MAP, [".", "S"])
values = np.where(open_cells, agent.q_values_.max(axis=1).reshape(MAP.shape), np.nan)
figure.colorbar(grid.imshow(values, cmap="summer"), label="learnt value")
for state, ((row, column), mark) in enumerate(np.ndenumerate(MAP)):
    arrow = list(MOVES)[agent.policy_[state]] if open_cells[row, column] else ""
    grid.text(column, row, mark.strip(".") + arrow, ha="center", va="center", size=14)
grid.set(title="The learnt policy (X pit, # wall)", xticks=[], yticks=[])
curve.plot(np.arange(0, 50_000, 500), agent.reward_curve_.reshape(-1, 500).mean(axis=1))
curve.set(title="Reward, as exploration fades", xlabel="episode")
figure.savefig("grid_world.png")
