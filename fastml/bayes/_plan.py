"""Planning an elimination. A plan depends on which nodes are observed, not on their states."""

from typing import NamedTuple

from fastml._core.memory import machine_bytes, require_memory
from fastml._core.parameters import check_number
from fastml._core.types import Indices
from fastml.bayes._model import Model
from fastml.bayes._planner import Planner

# Some megabytes for a network of a hundred nodes.
MOST_PLANS = 2048


class Plan(NamedTuple):
    """Steps in the layout that `Elimination` reads, and the memory that they need."""

    steps: Indices
    n_steps: int
    n_entries: int
    most_inputs: int
    most_axes: int


def plan_for(
    model: Model, targets: tuple[int, ...] | None, observed: frozenset[int], memory_limit: float
) -> Plan:
    """Return the plan for the joint posterior of `targets`, or with None, for the best explanation."""
    key = (targets, observed, memory_limit)
    if (plan := model.plans.get(key)) is not None:
        return plan
    limit = min(check_number("memory_limit", memory_limit, above=0, infinite=True), machine_bytes())
    entry_bytes = 16 if targets is None else 8  # An explanation also notes each entry's best state.
    planner = Planner(model, targets, observed)
    require_memory(planner.n_hidden**2 // 8, "Planning this query", "Observe more nodes.")
    plan = Plan(*planner.steps(limit / entry_bytes))
    if plan.steps is None:
        raise MemoryError(
            f"This query needs at least {plan.n_entries * entry_bytes:,.0f} bytes for its tables, and "
            f"may use {limit:,.0f}. Raise memory_limit, or observe more nodes."
        )
    if len(model.plans) >= MOST_PLANS:
        model.plans.clear()
    model.plans[key] = plan
    return plan
