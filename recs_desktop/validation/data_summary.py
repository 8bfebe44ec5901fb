"""Counts and weighted totals that summarise a dataset before it is fitted."""

from dataclasses import dataclass

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.schema.fuel_dataset import FuelDataset, HomeStatus

HOME_STATUS_DESCRIPTIONS = {
    HomeStatus.FITTED: ("Are in the fit", "Reconciled to the bill"),
    HomeStatus.NON_USER: ("Do not use the fuel", "Zero"),
    HomeStatus.ZERO_BILL: ("Use it, with a bill of 0", "Zero"),
    HomeStatus.NO_BILL: ("Use it, with no bill", "Calibrated values"),
    HomeStatus.IMPUTED_BILL: ("Have an imputed bill", "Reconciled to the bill"),
    HomeStatus.NO_ESTIMATE: ("Have a bill, no estimate", "All to the residual end use"),
}
"""For each status, a description of its homes and of how they enter the totals."""


@dataclass(frozen=True, eq=False)
class DataSummary:
    """A dataset's counts and totals. Exclusions are in its table's history, and warnings on the dataset."""

    home_count: int
    weighted_home_count: float
    weighted_bill_total: float
    """The weighted sum over the homes that have a bill."""
    estimate_totals: FloatArray
    """The weighted sum of each end use's estimates over the homes with a positive bill."""
    owner_counts: IndexArray
    """For each end use, the number of homes with a positive estimate."""
    home_counts_by_status: IndexArray
    weights_by_status: FloatArray
    home_counts_by_cell: IndexArray
    fitted_counts_by_cell: IndexArray

    @property
    def estimate_share(self) -> float:
        return float(self.estimate_totals.sum() / (self.weighted_bill_total or np.nan))


@memoize_on_instance
def summarize_dataset(dataset: FuelDataset) -> DataSummary:
    weights = dataset.design.weights
    cells = dataset.cells
    status_weights = np.bincount(dataset.home_statuses, weights, minlength=len(HomeStatus))
    return DataSummary(
        home_count=len(weights),
        weighted_home_count=float(weights.sum()),
        weighted_bill_total=float(np.nansum(weights * dataset.annual_bills)),
        estimate_totals=(weights * (dataset.annual_bills > 0)) @ dataset.estimates,
        owner_counts=np.count_nonzero(dataset.estimates, axis=0),
        home_counts_by_status=np.bincount(dataset.home_statuses, minlength=len(HomeStatus)),
        weights_by_status=status_weights.astype(float),
        home_counts_by_cell=np.bincount(cells.index, minlength=len(cells.codes)),
        fitted_counts_by_cell=np.bincount(cells.index[dataset.fitted_homes], minlength=len(cells.codes)),
    )
