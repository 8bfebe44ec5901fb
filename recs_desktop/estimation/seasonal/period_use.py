"""The factored form in which load profiles give the use by period."""

from dataclasses import dataclass

from recs_desktop.core.arrays import FloatArray


@dataclass(frozen=True, eq=False)
class PeriodUse:
    """Homes' use by end use and period, in the fuel's unit, under some of the draws.

    The use is the product of the two arrays, summed over their first axis. It is never formed in full.
    """

    draw_slice: slice
    loadings: FloatArray
    """(basis functions, draws, homes, end uses)"""
    basis_sums: FloatArray
    """(basis functions, draws, homes, periods)"""

    def sum_homes(self, weights: FloatArray) -> FloatArray:
        """Return the totals (draws, end uses, periods) under `weights` (homes,)."""
        weighted_loadings = self.loadings * weights[:, None].astype(self.loadings.dtype)
        return (weighted_loadings.mT @ self.basis_sums).sum(axis=0)

    def sum_draws(self, membership: FloatArray) -> FloatArray:
        """Return the sums (homes, aggregates, periods) for `membership` (aggregates, end uses)."""
        loadings = self.loadings @ membership.T.astype(self.loadings.dtype)
        loadings = loadings.reshape(-1, *loadings.shape[2:])
        basis_sums = self.basis_sums.reshape(-1, *self.basis_sums.shape[2:])
        return loadings.transpose(1, 2, 0) @ basis_sums.swapaxes(0, 1)
