"""Disclosure control across the runs of one file, whose sums can be subtracted from each other."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
import pandas as pd

from recs_desktop.billing.solar import read_generation
from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray
from recs_desktop.reporting.disclosure.exemption import is_public_run
from recs_desktop.reporting.disclosure.suppression import (
    ALL_HOMES_LEVEL,
    HomeClasses,
    is_small_count,
    suppress_sums,
)
from recs_desktop.reporting.disclosure.suppression_plan import SuppressionPlan, build_suppression_plans
from recs_desktop.reporting.disclosure.weights import are_weights_identifying
from recs_desktop.reporting.results.methods import compute_method_allocation
from recs_desktop.reporting.results.valuation.rates import compute_home_prices, has_prices
from recs_desktop.run import Run
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.schema.numeric_columns import read_valid_numbers

_HOUSEHOLDS_LABEL = ""
"""The homes' weights are treated as one more end use, with this label."""


class ReleaseExtent(IntEnum):
    """Which of a run's sums can be released together with those of the later runs."""

    NONE = 0
    NATIONAL = 1
    ALL = 2


def compute_release_extents(runs: Sequence[Run]) -> list[ReleaseExtent]:
    """Return the extent of each of `runs`, which are ordered oldest first. The latest releases every sum."""
    extents: dict[Run, ReleaseExtent] = {}
    for run in reversed(runs):
        extents[run] = next(
            extent
            for extent in sorted(ReleaseExtent, reverse=True)
            if not any(_is_jointly_disclosive(run, extent, *later) for later in extents.items())
        )
    return [extents[run] for run in runs]


def _is_jointly_disclosive(run: Run, extent: ReleaseExtent, other: Run, other_extent: ReleaseExtent) -> bool:
    """Whether the two runs together would require more suppression than each does alone."""
    if ReleaseExtent.NONE in (extent, other_extent) or (is_public_run(run) and is_public_run(other)):
        return False
    for fuel in run.calibrations.keys() & other.calibrations.keys():
        home_indices = _match_homes(run.calibrations[fuel].survey, other.calibrations[fuel].survey)
        plans = build_suppression_plans(run)[fuel], build_suppression_plans(other)[fuel]
        if np.isin(home_indices[0], home_indices[1]).any() and (
            _requires_joint_suppression(plans, (extent, other_extent), home_indices)
            or _are_imputed_values_exposed(plans, min(extent, other_extent))
            or _are_unpriced_homes_exposed(plans)
        ):
            return True
    return False


def _are_imputed_values_exposed(plans: Sequence[SuppressionPlan], extent: ReleaseExtent) -> bool:
    """Whether the two primary models' totals differ by the imputed values of one or two unbilled homes."""
    if not all(plan.imputation_levels.any() for plan in plans):
        return False
    totals = [
        compute_method_allocation(plan.context, plan.context.primary_model).draws.mean(axis=0)
        for plan in plans
    ]
    if np.array_equal(totals[0], totals[1]):
        return False
    return extent == ReleaseExtent.ALL or all(plan.imputation_levels[ALL_HOMES_LEVEL] for plan in plans)


def _are_unpriced_homes_exposed(plans: Sequence[SuppressionPlan]) -> bool:
    """Whether the runs' costs differ by a change of default price for one or two homes with an end use."""
    contexts = [plan.context for plan in plans]
    settings = [(context.dataset, context.run.specification.reporting) for context in contexts]
    default_prices = {reporting.prices.get(dataset.fuel.name) for dataset, reporting in settings}
    if len(default_prices) == 1 or not all(has_prices(*pair) for pair in settings):
        return False
    return any(
        is_small_count(
            plan.contributors.nonzero_masks[0][~compute_home_prices(*pair).is_reported].sum(axis=0)
        ).any()
        for plan, pair in zip(plans, settings, strict=True)
    )


def _get_summed_columns(dataset: FuelDataset) -> dict[str, FloatArray]:
    """Return the homes' values, besides bills and estimates, that some table sums."""
    columns = {
        f"official {official.end_uses}": official.values
        for official in dataset.officials
        if official.values is not None
    }
    if dataset.fuel.cost:
        columns["cost"] = read_valid_numbers(dataset.raw_table, dataset.fuel.cost)
    if (generation := read_generation(dataset.raw_table, dataset.fuel)) is not None:
        columns["generation"] = generation
    if len(dataset.meters.home_indices):
        readings = np.nansum(dataset.meters.readings, axis=1)
        columns["metered"] = np.bincount(dataset.meters.home_indices, readings, len(dataset.home_statuses))
    return columns


def _match_homes(first: FuelDataset, second: FuelDataset) -> list[IndexArray]:
    """Return each dataset's home indices in the union of both. An edited home counts as two."""
    keys = [
        pd.DataFrame({"bill": dataset.annual_bills, "weight": dataset.design.weights})
        for dataset in (first, second)
    ]
    sums = [dataset.estimates.sum(axis=1) for dataset in (first, second)]
    # Estimates that were recomputed for most homes cannot be used to match homes.
    if np.isin(sums[0], sums[1]).mean() > 0.5 or np.isin(sums[1], sums[0]).mean() > 0.5:
        keys = [key_frame.assign(estimates=total) for key_frame, total in zip(keys, sums, strict=True)]
    columns = _get_summed_columns(first), _get_summed_columns(second)
    for name in columns[0].keys() & columns[1].keys():
        # As with the estimates, a column that was replaced for most homes identifies none.
        if (pd.Series(columns[0][name]).isin(columns[1][name])).mean() > 0.5:
            for frame, values in zip(keys, columns, strict=True):
                frame[name] = values[name]
    both = pd.concat(
        [
            key_frame.assign(duplicate_index=key_frame.groupby(list(key_frame), dropna=False).cumcount())
            for key_frame in keys
        ]
    )
    return np.split(both.groupby(list(both), dropna=False).ngroup().to_numpy(), [len(keys[0])])


def _requires_joint_suppression(
    plans: Sequence[SuppressionPlan], extents: Sequence[ReleaseExtent], home_indices: Sequence[IndexArray]
) -> bool:
    """Whether the runs' sums together require more suppression than each run has.

    `home_indices` is the result of `_match_homes`.
    """
    home_count = max(indices.max() for indices in home_indices) + 1
    labels = list(
        dict.fromkeys(
            [_HOUSEHOLDS_LABEL, *(label for plan in plans for label in plan.contributors.fuel.labels)]
        )
    )
    nonzero = np.zeros((home_count, len(labels)), bool)
    partitions = []
    sizes = []
    masks_by_run = []
    for plan, extent, indices in zip(plans, extents, home_indices, strict=True):
        contributors = plan.contributors
        nonzero[indices, 0] = (contributors.weights > 0) & are_weights_identifying(contributors.weights)
        for end_use, label in enumerate(contributors.fuel.labels):
            nonzero[indices, labels.index(label)] |= contributors.nonzero_masks[0][:, end_use]
        breakdowns = list(contributors.breakdowns.values()) if extent == ReleaseExtent.ALL else []
        for index in (0, *(levels.index for levels in breakdowns)):
            partitions.append(np.full(home_count, -1))
            partitions[-1][indices] = index
        sizes += (run_sizes := [1, *(len(levels.codes) for levels in breakdowns)])
        masks_by_run.append(_get_masks_by_labels(plan, np.arange(sum(run_sizes))))
    aggregates = list(dict.fromkeys(aggregate for run_masks in masks_by_run for aggregate in run_masks))
    # A sum that a run does not have is equivalent to a suppressed one.
    initial = np.vstack(
        [
            np.column_stack(
                [run_masks.get(aggregate, np.ones_like(run_masks[aggregates[0]])) for aggregate in aggregates]
            )
            for run_masks in masks_by_run
        ]
    )
    membership = np.array([[label in aggregate for label in labels] for aggregate in aggregates])
    needed = suppress_sums(
        HomeClasses(partitions, sizes), nonzero, membership, np.ones(initial.shape), initial
    )
    return bool((needed != initial).any())


def _get_masks_by_labels(plan: SuppressionPlan, levels: IndexArray) -> dict[frozenset[str], BoolArray]:
    """Return the masks over `levels`, by the labels that each sum covers. Households come first."""
    labels = plan.contributors.fuel.labels
    masks = {frozenset([_HOUSEHOLDS_LABEL]): plan.is_suppressed("homes", plan.all_end_uses, levels)}
    return masks | {
        frozenset(labels[index] for index in aggregate): plan.is_suppressed("energy", aggregate, levels)
        for aggregate in plan.aggregates
    }
