"""Prediction of a home's use in any period, conditional on its observed bills."""

from collections.abc import Iterator

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.models.model import ParameterDraws
from recs_desktop.models.seasonal.homes.home_profiles import iter_home_profiles
from recs_desktop.models.seasonal.inputs import SeasonalData


def _iter_scaled_profiles(
    seasonal_data: SeasonalData,
    draws: ParameterDraws,
    home_indices: IndexArray,
    totals: FloatArray,
    basis_sums: FloatArray,
) -> Iterator[tuple[slice, FloatArray, FloatArray]]:
    """Yield slices of the draws, with each home's load profile scaled to match its observed bills.

    Each item also has the annual totals (draws, homes) at that scale, and the use attributed to each basis
    function (6, draws, homes, periods) in the periods of `basis_sums`.
    """
    padded_bills = seasonal_data.pad_bills(home_indices)
    billed_totals = padded_bills.amount.sum(axis=1)
    has_bills = padded_bills.is_valid.any(axis=1)
    bill_basis_sums = seasonal_data.basis.sum_between(
        home_indices[:, None], padded_bills.start, padded_bills.end
    )
    for draw_slice, profiles in iter_home_profiles(seasonal_data, draws, home_indices, totals):
        modeled_totals = profiles.predict_total_use(profiles.evaluate_basis(bill_basis_sums)).sum(axis=-1)
        annual_totals = np.where(has_bills, billed_totals / np.maximum(modeled_totals, 1e-20), totals)
        yield (
            draw_slice,
            annual_totals,
            (profiles.total_loadings * annual_totals)[..., None] * profiles.evaluate_basis(basis_sums),
        )


def predict_use_by_basis(
    seasonal_data: SeasonalData,
    draws: ParameterDraws,
    home_indices: IndexArray,
    start: IndexArray,
    end: IndexArray,
) -> FloatArray:
    """Return the expected use (6, draws, homes, periods), conditional on `seasonal_data.bills`.

    The first axis holds the basis functions: base load, heating, cooling, temperature anomaly, daylight
    harmonic and summer. `start` and `end` (homes, periods) are day numbers, and `end` is exclusive.
    """
    basis_sums = seasonal_data.basis.sum_between(home_indices[:, None], start, end)
    annual_bills = seasonal_data.dataset.annual_bills[home_indices]
    totals = np.where(
        np.isnan(annual_bills), seasonal_data.dataset.estimates[home_indices].sum(axis=1), annual_bills
    )
    # The observed bills can be from a year other than the study year, or from before a change.
    posterior_means = {name: values.mean(axis=0, keepdims=True) for name, values in draws.items()}
    mean_profiles = _iter_scaled_profiles(seasonal_data, posterior_means, home_indices, totals, basis_sums)
    _, (totals,), _ = next(mean_profiles)
    return np.concatenate(
        [
            parts
            for *_, parts in _iter_scaled_profiles(seasonal_data, draws, home_indices, totals, basis_sums)
        ],
        axis=1,
    )
