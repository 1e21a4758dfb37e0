"""What the latest steps showed of the curvature: L-BFGS, as matrix products and not its two loops."""

from collections.abc import Callable

import numpy as np

from fastml._core.types import Array, Matrix

STEPS = 10


class StepMemory:
    """The latest changes of the point, and the turns of the gradient that came with them."""

    def __init__(self, size: int) -> None:
        self.changes, self.turns = np.empty((2, STEPS, size))
        self.bends = np.empty(STEPS)
        #: The inverse of the triangle of each change's products with its own turn and later ones.
        self.inverse = np.zeros((STEPS, STEPS))
        self.count = 0

    def clear(self) -> None:
        self.count = 0

    def add(self, change: Array, turn: Array) -> None:
        """Keep a step in place of the oldest, unless it showed no curvature."""
        bend = float(np.vdot(change, turn))
        if not bend > 1e-300:
            return
        slot, held = self.count % STEPS, min(self.count + 1, STEPS)
        self.changes[slot], self.turns[slot], self.bends[slot] = change.ravel(), turn.ravel(), bend
        inverse = self.inverse[:held, :held]
        inverse[slot] = inverse[:, slot] = 0
        inverse[:, slot] = inverse @ (self.changes[:held] @ self.turns[slot]) / -bend
        inverse[slot, slot] = 1 / bend
        self.count += 1

    def within(self, free: Array) -> "StepMemory":
        """Return the memory of the same steps in the `free` entries alone."""
        part = StepMemory(free.size)
        for step in range(max(0, self.count - STEPS), self.count):
            part.add(self.changes[step % STEPS] * free.ravel(), self.turns[step % STEPS] * free.ravel())
        return part

    def direction(self, slope: Matrix, solve: Callable[[Array], Array]) -> Matrix:
        """Return minus the inverse Hessian times `slope`. `solve` guesses that inverse for a stack."""
        if not self.count:
            return -solve(slope[None])[0]
        last, held = (self.count - 1) % STEPS, min(self.count, STEPS)
        changes, turns, inverse = self.changes[:held], self.turns[:held], self.inverse[:held, :held]
        shares = inverse @ (changes @ slope.ravel())
        pair = np.array([shares @ turns - slope.ravel(), turns[last]])
        direction, image = solve(pair.reshape(2, *slope.shape)).reshape(2, -1)
        direction *= self.bends[last] / (turns[last] @ image)
        direction -= (self.bends[:held] * shares + turns @ direction) @ inverse @ changes
        return direction.reshape(slope.shape)
