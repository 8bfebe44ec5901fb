"""Suppression of sums over a subset of homes that a result defines, such as the homes with solar panels.

These sums are tested against the run's suppression plan and never change it, so adding a result cannot alter
what another table withholds.
"""

from functools import partial

import numpy as np

from recs_desktop.core.arrays import BoolArray
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.reporting.disclosure.suppression import (
    ALL_HOMES_LEVEL,
    HomeClasses,
    is_small_count,
    suppress_set_sums,
)
from recs_desktop.reporting.disclosure.suppression_plan import SuppressionPlan, build_home_classes
from recs_desktop.reporting.disclosure.weights import are_weights_identifying
from recs_desktop.tables.disclosure_scope import SubsetSums


@memoize_on_instance
def find_suppressed_sums(plan: SuppressionPlan, part: SubsetSums, method: str) -> tuple[BoolArray, bool]:
    """Return a suppression mask by end use, and whether the sum over all end uses is suppressed.

    `method` is a key of `ContributorMatrix.method_masks`, or empty for the common contributors.
    """
    if not plan.context.run.calibrations:
        # A copy for sharing from version 0.1 has no homes. Its tables need no `SubsetSums`.
        return np.zeros(len(plan.all_end_uses), bool), False
    dataset = plan.context.dataset
    contributors = plan.contributors
    masks = list(part.select_masks(dataset, plan.context.run.specification.reporting))
    is_weighted = contributors.weights > 0
    by_end_use = np.zeros(len(plan.all_end_uses), bool)
    is_total_suppressed = False
    if part.quantity in ("homes", "weight"):
        is_unsafe = partial(_is_weight_exposed, plan) if part.quantity == "weight" else _is_below_threshold
        is_total_suppressed = any(is_unsafe(mask & is_weighted) for mask in masks)
        return by_end_use | is_total_suppressed, is_total_suppressed
    for mask in masks:
        for nonzero in plan.get_contributors(method):
            members = nonzero & mask[:, None] if mask.ndim == 1 else mask & is_weighted[:, None]
            if part.quantity == "residual":
                by_end_use[_select_cover(plan, members)] |= _is_below_threshold(mask & is_weighted)
                continue
            by_end_use |= is_small_count(members.sum(axis=0))
            is_total_suppressed |= _is_below_threshold(members.any(axis=1))
            if part.quantity == "energy" and members.any():
                exposed, is_total_exposed = _find_exposed_energy(plan, nonzero, mask, method)
                by_end_use |= exposed
                is_total_suppressed |= is_total_exposed
            if mask.ndim == 1:
                by_end_use = _add_complementary(plan, members, by_end_use)
    return by_end_use, is_total_suppressed


def _is_below_threshold(members: BoolArray) -> bool:
    return bool(is_small_count(np.asarray(members.sum())))


def _select_cover(plan: SuppressionPlan, members: BoolArray) -> int:
    """Return the end use to suppress so that the table's total, which includes `members`, is unknown."""
    unknown_index = plan.contributors.fuel.unknown_index
    counts = members.sum(axis=0)
    return unknown_index if counts[unknown_index] or not counts.any() else int(np.flatnonzero(counts)[-1])


def _add_complementary(plan: SuppressionPlan, members: BoolArray, suppressed: BoolArray) -> BoolArray:
    """Suppress further end uses until the total less the released ones isolates no sum and no small group."""
    counts = members.sum(axis=0)
    suppressed = suppressed.copy()
    in_plan = plan.compute_energy_mask("")[ALL_HOMES_LEVEL, : len(counts)]
    for end_use in np.argsort(counts, kind="stable"):
        hidden = (suppressed | in_plan) & (counts > 0)
        is_isolated = hidden.sum() == 1 and (hidden & suppressed).any()
        if not (is_isolated or _is_below_threshold(members[:, hidden].any(axis=1))):
            break
        suppressed[end_use] |= counts[end_use] > 0
    return suppressed


def _find_exposed_energy(
    plan: SuppressionPlan, nonzero: BoolArray, mask: BoolArray, method: str
) -> tuple[BoolArray, bool]:
    """Return the end uses whose sum over `mask` exposes a small group, and whether the whole fuel's does."""
    contributors = plan.contributors
    suppressed_levels = plan.compute_energy_mask(method)

    def build_refined_classes(subset: BoolArray) -> HomeClasses:
        return build_home_classes(
            len(subset), contributors.breakdowns.values(), [*contributors.subsets.values(), subset]
        )

    refined = build_refined_classes(mask if mask.ndim == 1 else mask.any(axis=1))
    full_plan = suppressed_levels[:, plan.aggregates.index(plan.all_end_uses)]
    is_total_exposed = _requires_suppression(plan.classes, refined, nonzero.any(axis=1), full_plan)
    exposed = np.zeros(nonzero.shape[1], bool)
    for index in np.flatnonzero(nonzero[mask].any(axis=0) if mask.ndim == 1 else mask.any(axis=0)):
        classes = refined if mask.ndim == 1 else build_refined_classes(mask[:, index])
        exposed[index] = _requires_suppression(
            plan.classes, classes, nonzero[:, index], suppressed_levels[:, index]
        )
    return exposed, is_total_exposed


def _is_weight_exposed(plan: SuppressionPlan, members: BoolArray) -> bool:
    """Whether the weight of `members` gives that of one or two homes, beside the households and owners."""
    contributors = plan.contributors
    if not (members.any() and are_weights_identifying(contributors.weights)):
        return False
    differs_from_owners = (contributors.ownership != members[:, None])[contributors.weights > 0]
    if is_small_count(differs_from_owners.sum(axis=0)).any():
        return True
    suppressed_levels = plan.is_suppressed(
        "homes", plan.all_end_uses, np.arange(plan.breakdown_classes.level_count)
    )
    refined = build_home_classes(len(members), contributors.breakdowns.values(), [members])
    return _requires_suppression(plan.breakdown_classes, refined, contributors.weights > 0, suppressed_levels)


def _requires_suppression(
    classes: HomeClasses, refined: HomeClasses, population: BoolArray, suppressed_levels: BoolArray
) -> bool:
    """Whether releasing one more sum over `population` would require suppression beyond `suppressed_levels`.

    `suppressed_levels` is a mask over the levels of `classes`. `refined` has those levels, and then the new
    sum's.
    """
    before = np.append(suppress_set_sums(classes, population, suppressed_levels), False)
    return bool((suppress_set_sums(refined, population, before) != before).any())
