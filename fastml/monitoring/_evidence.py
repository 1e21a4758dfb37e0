"""Evidence that errors have grown, valid for any distribution of errors and any number of looks.

Reference errors give a few limits and, for each, a ceiling on the chance that an error exceeds it.
A gambler with a fortune of 1 then bets, row by row, that limits are exceeded more often than that.
While the ceilings hold no bet is favourable, so by Ville's inequality the chance that the fortune
ever reaches 1/a is at most a.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betainccinv

from fastml._core.compile import kernel
from fastml._core.types import Matrix, Vector

# The share of reference errors above each limit: from a general shift to a heavier tail.
SHARES_ABOVE = (0.5, 0.2, 0.05, 0.01)
# The part of the reference's risk that goes to limits at the edges of ties.
RISK_FOR_TIES = 0.1
# Each limit gets one bet for each of these rises in its odds, from slight to gross.
ODDS_RATIOS = np.array([1.15, 1.4, 2.0, 4.0, 16.0])
# After t rows, (1 + t / RESERVE_ROWS) ** -0.5 of the fortune is still held back for a later change.
RESERVE_ROWS = 100
# Far past any alarm, and far from overflow.
LARGEST_STAKE = 1e100


class Bets(NamedTuple):
    """Stake (i, j) is multiplied by `if_above[i, j]` when an error exceeds `limits[i]`, else by `if_not`."""

    limits: Vector
    if_above: Matrix
    if_not: Matrix


def choose_bets(reference: Vector, risk: float, *, binary: bool) -> Bets:
    """Return bets whose ceilings all hold, but for a chance of `risk` that the reference is unusual."""
    n_rows = len(reference)
    if binary:
        limits, above, risks = np.zeros(1), np.array([np.count_nonzero(reference)]), np.array([risk])
    else:
        ordered = np.sort(reference)
        planned = n_rows - 1 - np.unique((np.array(SHARES_ABOVE) * n_rows).astype(np.intp))
        # A rank among equal errors overstates how many exceed it, so both edges of the tie are limits too.
        first, past = (ordered.searchsorted(ordered[planned], side) for side in ("left", "right"))
        tied = past - first > 1
        edges = np.unique(np.r_[first[tied & (first > 0)], past[tied]]) - 1
        ranks = np.r_[planned, edges]
        limits, above = ordered[ranks], n_rows - 1 - ranks
        # The data chose the edges, so their part of the risk is shared by all the ranks.
        shares = (1 - RISK_FOR_TIES) / len(planned), RISK_FOR_TIES / n_rows
        risks = risk * np.repeat(shares, (len(planned), len(edges)))
    # Clopper and Pearson's bound, which also holds for the mass above an order statistic.
    ceilings = betainccinv(above + 1, n_rows - above, risks)[:, None]
    if_not = 1 / (1 + ceilings * (ODDS_RATIOS - 1))
    return Bets(limits, if_not * ODDS_RATIOS, if_not)


@kernel
def play(
    errors: Vector, bets: Bets, stakes: Matrix, seen: int, fortunes: Vector, start: int, stop: int
) -> None:
    """Settle the `stakes` on errors start..stop, which follow `seen` earlier ones; record each total."""
    reserve = 1 / np.sqrt(1 + (seen + start) / RESERVE_ROWS)
    for row in range(start, stop):
        # Fresh money on every row, so that a late change does not start from stakes long since lost.
        left = 1 / np.sqrt(1 + (seen + row + 1) / RESERVE_ROWS)
        fresh, reserve = (reserve - left) / stakes.size, left
        fortune = reserve
        for i in range(stakes.shape[0]):
            payouts = bets.if_above if errors[row] > bets.limits[i] else bets.if_not
            for j in range(stakes.shape[1]):
                stakes[i, j] = min((stakes[i, j] + fresh) * payouts[i, j], LARGEST_STAKE)
                fortune += stakes[i, j]
        fortunes[row] = fortune
