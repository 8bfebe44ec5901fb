"""Rejecting estimates that already add up to the bill, since they leave no error to calibrate from."""

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray, iter_chunks
from recs_desktop.core.errors import UserError
from recs_desktop.schema.fuel_dataset import FuelDataset

MIN_RELATIVE_TOLERANCE = 0.001
"""A sum within this share of the bill counts as equal to it, however precise the values are."""
MAX_RELATIVE_TOLERANCE = 0.1
"""A difference above this share of the bill is never attributed to rounding."""
MIN_CELL_SIZE = 5
SAMPLE_SIZE = 2_000
ADVICE = (
    "Such end uses have been calibrated or prorated before. Use the engineering estimates as they were "
    "before that, and give these columns as official figures."
)


class _RoundingPrecision:
    """The rounding that a sample shows: to a power of ten (`step`), or to 2 or 3 significant `digits`."""

    def __init__(self, sample: FloatArray) -> None:
        values = sample[sample > 0]
        # Fewer than 30 round numbers are not enough evidence of rounding to tens or more.
        powers = range(3 if len(values) >= 30 else 0, -7, -1)
        self.step = next((10.0**power for power in powers if self._are_multiples(values, 10.0**power)), 0.0)
        digits = (
            digit_count
            for digit_count in (2, 3)
            if self._are_multiples(values, self._compute_last_digit_step(values, digit_count))
        )
        self.digits = next(digits, 0) if len(values) >= 30 else 0

    @staticmethod
    def _are_multiples(values: FloatArray, step: FloatArray | float) -> bool:
        steps = values / step
        return bool((np.abs(steps - np.rint(steps)) < 1e-6 * np.minimum(steps, 1e3)).all())

    @staticmethod
    def _compute_last_digit_step(values: FloatArray, digits: int) -> FloatArray:
        return 10.0 ** (np.floor(np.log10(np.where(values > 0, values, 1))) + 1 - digits)

    def compute_steps(self, values: FloatArray) -> FloatArray:
        """Return the rounding step of each of `values`, and 0 for a value that is not positive."""
        step = (
            np.maximum(self.step, self._compute_last_digit_step(values, self.digits))
            if self.digits
            else self.step
        )
        return step * (values > 0)


def _compute_rounding_bounds(
    dataset: FuelDataset, sample_indices: IndexArray
) -> tuple[FloatArray, FloatArray]:
    """Return bounds on the rounding error of each home's bill and of its sum of estimates, each (homes,)."""
    rounding = _RoundingPrecision(dataset.estimates[sample_indices].ravel())
    errors = np.empty(len(dataset.annual_bills))
    for chunk in iter_chunks(*dataset.estimates.shape):
        steps = rounding.compute_steps(dataset.estimates[chunk])
        # For many independent uniform errors, three sd of their sum is a tighter bound than the worst case.
        errors[chunk] = np.minimum(steps.sum(axis=1) / 2, 3 * np.sqrt((steps**2).sum(axis=1) / 12))
    bill_rounding = _RoundingPrecision(dataset.annual_bills[sample_indices])
    return bill_rounding.compute_steps(dataset.annual_bills) / 2, errors


def _find_matching_cell(dataset: FuelDataset, is_match: BoolArray, min_share: float) -> str:
    """Return the label of a cell where `is_match` holds for over `min_share` of the fitted homes, or ""."""
    cell_indices = dataset.cells.index[dataset.fitted_homes]
    cell_sizes = np.bincount(cell_indices)
    matching_cells = np.flatnonzero(
        (cell_sizes >= MIN_CELL_SIZE) & (np.bincount(cell_indices, is_match) > min_share * cell_sizes)
    )
    return dataset.cells.labels[matching_cells[0]] if len(matching_cells) else ""


def _is_exact_combination(bills: FloatArray, estimates: FloatArray) -> bool:
    if len(bills) < 2 * estimates.shape[1] + MIN_CELL_SIZE:
        return False
    fitted = estimates @ np.linalg.lstsq(estimates, bills)[0]
    return bool((np.abs(bills - fitted) <= MIN_RELATIVE_TOLERANCE * bills).mean() > 0.5)


def _describe_precalibration(dataset: FuelDataset) -> str:
    """Return a phrase that says how the estimates add up to the bills, or "" if they do not."""
    home_indices = dataset.fitted_homes
    sample_indices = home_indices[:: max(1, len(home_indices) // SAMPLE_SIZE)]
    bills = dataset.annual_bills[home_indices]
    sums = dataset.estimates.sum(axis=1)[home_indices]
    bill_errors, sum_errors = (
        errors[home_indices] for errors in _compute_rounding_bounds(dataset, sample_indices)
    )

    def find_matches(factor: FloatArray | float, offset: float = 0.0) -> BoolArray:
        tolerances = np.clip(
            bill_errors + factor * sum_errors, MIN_RELATIVE_TOLERANCE * bills, MAX_RELATIVE_TOLERANCE * bills
        )
        return np.abs(bills - factor * sums - offset) <= tolerances

    is_equal = find_matches(1.0)
    if is_equal.mean() > 0.5:
        return f"in {is_equal.sum():,} of {len(home_indices):,} homes"
    if cell := _find_matching_cell(dataset, is_equal, 0.5):
        return f"in most homes of the cell {cell}, which would fix every factor at 1"
    ratios = bills / sums
    # The median home always matches, so a small sample needs a larger share for a constant ratio or offset.
    min_share = 0.5 if len(home_indices) >= 4 * MIN_CELL_SIZE else 0.9
    if find_matches(float(np.median(ratios))).mean() > min_share:
        return "but for one constant factor, such as a change of unit"
    if find_matches(1.0, float(np.median(bills - sums))).mean() > min_share:
        return "but for one constant amount"
    cell_ratios = pd.Series(ratios).groupby(dataset.cells.index[home_indices]).transform("median").to_numpy()
    if cell := _find_matching_cell(dataset, find_matches(cell_ratios), 0.9):
        return f"in the cell {cell}, but for one constant factor"
    if _is_exact_combination(dataset.annual_bills[sample_indices], dataset.estimates[sample_indices]):
        return "once each is multiplied by a factor of its own"
    return ""


def reject_precalibrated_estimates(dataset: FuelDataset) -> None:
    if description := _describe_precalibration(dataset):
        finding = f"the estimates already add up to the total bill ({dataset.fuel.bill})"
        raise UserError(
            f"{dataset.raw_table.name}: {finding} {description}, so there is nothing to calibrate. {ADVICE}"
        )
