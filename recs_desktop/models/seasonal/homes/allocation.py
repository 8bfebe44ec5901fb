"""The allocation of every bill to end uses, in proportion to the home's load profile over the bill's days."""

from collections.abc import Iterator

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray, iter_chunks
from recs_desktop.models.model import ParameterDraws
from recs_desktop.models.seasonal.homes.home_profiles import HomeProfiles, iter_home_profiles
from recs_desktop.models.seasonal.homes.metered import (
    RAKING_ITERATIONS,
    compute_meter_factors,
    compute_metered_shares,
)
from recs_desktop.models.seasonal.homes.period_partition import PeriodPartition, build_period_partition
from recs_desktop.models.seasonal.inputs import SeasonalData

HOME_BATCH_SIZE = 256
# Raking cannot scale a share of 0, so this is added to the metered end uses and the residual end use.
INITIAL_RAKING_SHARE = 1e-6


def _iter_raked_profiles(
    seasonal_data: SeasonalData, draws: ParameterDraws, home_indices: IndexArray
) -> Iterator[tuple[slice, HomeProfiles, FloatArray]]:
    """Yield as `iter_home_profiles`, plus the loadings, raked to the bills and readings in metered homes."""
    metered_rows, readings = compute_metered_shares(seasonal_data.dataset, home_indices)
    if len(metered_rows):
        partition = build_period_partition(
            seasonal_data, home_indices[metered_rows], np.array(seasonal_data.year_boundaries)
        )
        basis_sums = np.zeros((len(home_indices), *partition.basis_sums.shape[1:]))
        basis_sums[metered_rows] = partition.basis_sums
        is_adjustable = readings > 0
        is_adjustable[:, seasonal_data.dataset.fuel.unknown_index] = True
        initial_loadings = (
            INITIAL_RAKING_SHARE
            * (seasonal_data.compute_prior_loadings(home_indices[metered_rows]) * is_adjustable)[:, None]
        )
    for draw_slice, profiles in iter_home_profiles(seasonal_data, draws, home_indices):
        loadings = profiles.loadings
        if len(metered_rows):
            basis_values = profiles.evaluate_basis(basis_sums)[:, :, metered_rows]
            raked = loadings[:, :, metered_rows] + initial_loadings
            for _ in range(RAKING_ITERATIONS):
                scaled = _scale_to_bills(partition, raked, basis_values).sum(axis=-1)
                raked *= compute_meter_factors(np.einsum("jdhk,jdh->dhk", raked, scaled), readings)
            loadings[:, :, metered_rows] = raked
        yield draw_slice, profiles, loadings


def _compute_total_use(loadings: FloatArray, basis_values: FloatArray) -> FloatArray:
    """Return the use of all end uses together, (draws, homes, periods)."""
    return np.einsum("jdh,jdhp->dhp", np.einsum("jdhk->jdh", loadings), basis_values)


def _scale_to_bills(partition: PeriodPartition, loadings: FloatArray, basis_values: FloatArray) -> FloatArray:
    """Return `basis_values` (6, draws, homes, segments), scaled so that the total use matches each bill."""
    return basis_values * partition.compute_scale_factors(_compute_total_use(loadings, basis_values))


def iter_reconciled_profiles(
    seasonal_data: SeasonalData, draws: ParameterDraws, home_indices: IndexArray, boundaries: IndexArray
) -> Iterator[tuple[slice, slice, FloatArray, FloatArray]]:
    """Yield the profiles reconciled to the bills, for the reporting periods between `boundaries`.

    Each item has a slice of the draws, a slice of `home_indices`, the loadings (6, draws, homes, end uses),
    and the basis functions scaled to the bills (6, draws, homes, periods). The product of the last two,
    summed over the first axis, is each end use's use in each period as a share of the home's annual total.
    """
    for home_slice in iter_chunks(len(home_indices), 1, HOME_BATCH_SIZE):
        partition = build_period_partition(seasonal_data, home_indices[home_slice], boundaries)
        for draw_slice, profiles, loadings in _iter_raked_profiles(
            seasonal_data, draws, home_indices[home_slice]
        ):
            basis_values = _scale_to_bills(partition, loadings, profiles.evaluate_basis(partition.basis_sums))
            yield draw_slice, home_slice, loadings, partition.periods.sum_segments(basis_values)


def compute_annual_shares(
    seasonal_data: SeasonalData, draws: ParameterDraws, home_indices: IndexArray
) -> FloatArray:
    """Return the end uses' shares of the study year, (draws, homes, end uses). A home's shares sum to 1."""
    shares = np.empty((len(draws["beta"]), len(home_indices), len(seasonal_data.design.shapes)))
    for draw_slice, home_slice, loadings, basis_values in iter_reconciled_profiles(
        seasonal_data, draws, home_indices, np.array(seasonal_data.year_boundaries)
    ):
        shares[draw_slice, home_slice] = np.einsum("jdhk,jdh->dhk", loadings, basis_values[..., 0])
    shares /= np.einsum("dhk->dh", shares)[..., None]
    # Raking is approximate. This step matches the readings exactly, even where they conflict with the bills.
    metered_rows, readings = compute_metered_shares(seasonal_data.dataset, home_indices)
    if len(metered_rows):
        positive_shares = shares[:, metered_rows] + 1e-12 * ((readings > 0) | (shares[:, metered_rows] > 0))
        positive_shares[..., seasonal_data.dataset.fuel.unknown_index] += 1e-12
        shares[:, metered_rows] = positive_shares * compute_meter_factors(positive_shares, readings)
    return shares


def compute_bill_splits(
    seasonal_data: SeasonalData, draws: ParameterDraws, home_indices: IndexArray
) -> FloatArray:
    """Return the posterior mean end uses (bills, end uses) of these homes' bills of every year."""
    padded_bills = seasonal_data.pad_bills(home_indices, seasonal_data.dataset.bills)
    basis_sums = seasonal_data.basis.sum_between(home_indices[:, None], padded_bills.start, padded_bills.end)
    splits = np.zeros((*padded_bills.amount.shape, len(seasonal_data.design.shapes)))
    for _, profiles, loadings in _iter_raked_profiles(seasonal_data, draws, home_indices):
        basis_values = profiles.evaluate_basis(basis_sums)
        basis_values /= np.maximum(_compute_total_use(loadings, basis_values), 1e-20)
        splits += np.einsum("jdhb,jdhk->hbk", basis_values, loadings, optimize=True)
    splits = splits[padded_bills.is_valid]
    return splits * (padded_bills.amount[padded_bills.is_valid] / splits.sum(axis=1))[:, None]
