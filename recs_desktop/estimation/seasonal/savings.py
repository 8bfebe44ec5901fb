"""Savings: use after a date of change, compared with the weather-adjusted prediction from earlier bills."""

from dataclasses import dataclass

import numpy as np
import scipy

from recs_desktop.core.arrays import FloatArray, IndexArray, iter_chunks
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.estimation.home_selection import is_fuel_user
from recs_desktop.estimation.seasonal.load_profiles import get_seasonal_model
from recs_desktop.estimation.seasonal.prediction import predict_use_by_basis
from recs_desktop.inference.fit import Fit
from recs_desktop.models.model import ParameterDraws
from recs_desktop.models.seasonal.bill_statistics import DAYS_PER_MONTH, PaddedBills
from recs_desktop.models.seasonal.homes.allocation import HOME_BATCH_SIZE
from recs_desktop.models.seasonal.inputs import SeasonalData, select_seasonal_bills
from recs_desktop.schema.bills import Bills
from recs_desktop.schema.fuel_dataset import FuelDataset

SAVINGS_DRAWS = 100
CHECK_DRAWS = 8
MIN_BASELINE_BILLS = 4
MIN_BASELINE_DAYS = 180
# A home without a date of change needs this many billed days before its last year.
MIN_UNDATED_BASELINE_DAYS = 270
HELD_OUT_DAYS = 92
# A base load and heating and cooling slopes. The priors shrink the home's other coefficients.
HOME_PARAMETERS = 3
# CalTRACK 4.3.2.4.6: polynomials in the months of the reporting period, highest power first.
BILLING_POLYNOMIAL = (-0.00022, 0.03306, 0.94054)
DAILY_POLYNOMIAL = (-0.00024, 0.03535, 1.00286)
# Both polynomials peak near here, and would then shrink the uncertainty.
MAX_POLYNOMIAL_MONTHS = 74
# CalTRACK's shortest monthly bill. Shorter periods are treated as daily data.
MIN_BILLING_DAYS = 25


@dataclass(frozen=True, eq=False)
class SavingsPeriods:
    """Each home's bills before and after its date of change. A bill that spans the date is in neither."""

    before: Bills
    after: Bills
    dated_homes: IndexArray
    """The indices of the homes with a date of change and enough bills on each side of it."""
    undated_homes: IndexArray
    """The indices of the homes with no date and about two years of bills, whose last year is compared."""


@memoize_on_instance
def split_savings_periods(dataset: FuelDataset) -> SavingsPeriods:
    bills = select_seasonal_bills(dataset)
    last_day = np.zeros(bills.home_count)
    np.maximum.at(last_day, bills.home_index, bills.end)
    change_days = np.full(bills.home_count, np.nan) if bills.change_days is None else bills.change_days
    has_change_date = np.isfinite(change_days)
    split_day = np.where(has_change_date, change_days, last_day - 365)[bills.home_index]
    is_dated = has_change_date[bills.home_index]
    is_before = np.where(is_dated, bills.end <= split_day, (bills.start + bills.end) / 2 < split_day)
    before = bills.select_bills(is_before)
    after = bills.select_bills(np.where(is_dated, bills.start >= split_day, ~is_before))
    has_enough_bills = (
        is_fuel_user(dataset.home_statuses)
        & (before.bill_counts >= MIN_BASELINE_BILLS)
        & (after.bill_counts > 0)
    )
    has_enough_bills &= before.sum_by_home(before.days) >= np.where(
        has_change_date, MIN_BASELINE_DAYS, MIN_UNDATED_BASELINE_DAYS
    )
    has_enough_bills &= (before.sum_by_home(before.amount) > 0) & (dataset.design.weights > 0)
    return SavingsPeriods(
        before,
        after,
        np.flatnonzero(has_enough_bills & has_change_date),
        np.flatnonzero(has_enough_bills & ~has_change_date),
    )


@dataclass(frozen=True, eq=False)
class Savings:
    """Unless stated otherwise, arrays hold one value for each of `home_indices`, over its reporting bills."""

    home_indices: IndexArray
    expected_draws: FloatArray
    """(draws,): the weighted total of the use that the baseline bills predict."""
    expected: FloatArray
    actual: FloatArray
    cv_rmse: FloatArray
    """CV(RMSE) of the fit to the baseline bills."""
    uncertainty: FloatArray
    """The half-width of the 95% interval of the home's saving, by CalTRACK 4.3.2.4."""
    held_out: FloatArray
    """(2, homes): the use in the last three months of the baseline, as billed and as predicted from the rest.
    """


def estimate_savings(fit: Fit, home_indices: IndexArray, progress: Progress = SILENT) -> Savings:
    """Predict the reporting period of each of `home_indices` from its baseline bills."""
    model = get_seasonal_model(fit)
    draws = fit.thin_draws(SAVINGS_DRAWS)
    periods = split_savings_periods(model.dataset)
    check_draws = fit.thin_draws(CHECK_DRAWS)
    before = periods.before
    baseline_ends = np.zeros(before.home_count)
    np.maximum.at(baseline_ends, before.home_index, before.end)
    is_held_out = (before.start + before.end) / 2 > baseline_ends[before.home_index] - HELD_OUT_DAYS
    baseline = model.seasonal_data.replace_bills(before)
    training_bills = before.select_bills(~is_held_out)
    held_out_bills = before.select_bills(is_held_out)

    expected_draws = np.zeros(len(draws["beta"]))
    parts = []
    for chunk in iter_chunks(len(home_indices), 1, HOME_BATCH_SIZE):
        progress.report("Savings", chunk.start / len(home_indices))
        chunk_homes = home_indices[chunk]
        baseline_bills, reporting_bills, held_out = (
            baseline.pad_bills(chunk_homes, bills) for bills in (before, periods.after, held_out_bills)
        )
        expected = _predict_use(baseline, draws, chunk_homes, reporting_bills).sum(axis=-1)
        expected_draws += expected @ model.dataset.design.weights[chunk_homes]
        errors = baseline_bills.amount - _predict_use(
            baseline, check_draws, chunk_homes, baseline_bills
        ).mean(axis=0)
        held_out_predictions = _predict_use(
            baseline.replace_bills(training_bills), check_draws, chunk_homes, held_out
        ).mean(axis=0)
        cv_rmse, relative_uncertainty = compute_savings_uncertainty(baseline_bills, errors, reporting_bills)
        expected = expected.mean(axis=0)
        parts.append(
            [
                expected,
                reporting_bills.amount.sum(1),
                cv_rmse,
                relative_uncertainty * expected,
                held_out.amount.sum(1),
                held_out_predictions.sum(1),
            ]
        )
    columns = np.hstack(parts)
    return Savings(home_indices, expected_draws, columns[0], columns[1], columns[2], columns[3], columns[4:])


def _predict_use(
    seasonal_data: SeasonalData, draws: ParameterDraws, home_indices: IndexArray, bills: PaddedBills
) -> FloatArray:
    return predict_use_by_basis(seasonal_data, draws, home_indices, bills.start, bills.end).sum(axis=0)


def compute_savings_uncertainty(
    baseline: PaddedBills, errors: FloatArray, reporting: PaddedBills
) -> tuple[FloatArray, FloatArray]:
    """Return each home's CV(RMSE), and the 95% uncertainty of its saving as a fraction of its expected use.

    The uncertainty is t × (aM² + bM + d) × CV(RMSE) × √((n / n′)(1 + 2 / n′) / m), for n `baseline` bills and
    m `reporting` bills over M months (ASHRAE Guideline 14, as in CalTRACK 4.3.2.4). n′ is n for monthly
    bills, and is reduced for autocorrelation in shorter periods. `errors` is (homes, bills), and 0 in the
    padding.
    """
    bill_count = baseline.is_valid.sum(axis=1)
    sum_of_squares = (errors**2).sum(axis=1)
    degrees_of_freedom = bill_count - HOME_PARAMETERS
    cv_rmse = np.sqrt(sum_of_squares / degrees_of_freedom) / (baseline.amount.sum(axis=1) / bill_count)
    lag_1_correlation = (errors[:, 1:] * errors[:, :-1]).sum(axis=1) / np.maximum(sum_of_squares, 1e-300)
    is_daily = _count_days(baseline) / bill_count < MIN_BILLING_DAYS
    autocorrelation = np.where(is_daily, lag_1_correlation.clip(0), 0.0)
    effective_count = bill_count * (1 - autocorrelation) / (1 + autocorrelation)
    months = np.minimum(_count_days(reporting) / DAYS_PER_MONTH, MAX_POLYNOMIAL_MONTHS)
    factor = np.where(is_daily, np.polyval(DAILY_POLYNOMIAL, months), np.polyval(BILLING_POLYNOMIAL, months))
    scale = np.sqrt(bill_count / effective_count * (1 + 2 / effective_count) / reporting.is_valid.sum(axis=1))
    return cv_rmse, scipy.special.stdtrit(degrees_of_freedom, 0.975) * factor * cv_rmse * scale


def _count_days(bills: PaddedBills) -> IndexArray:
    return np.sum(bills.end - bills.start, axis=1, where=bills.is_valid)
