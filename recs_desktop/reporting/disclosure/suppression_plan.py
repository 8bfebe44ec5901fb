"""The sums that a run's exports suppress. They are selected once, so that every file suppresses the same."""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.estimation.allocation import build_membership_matrix
from recs_desktop.reporting.disclosure.contributors import EndUseSet, build_contributor_matrix
from recs_desktop.reporting.disclosure.imputation import protect_imputed_values
from recs_desktop.reporting.disclosure.suppression import (
    ALL_HOMES_LEVEL,
    HomeClasses,
    compute_suppression_costs,
    is_small_count,
    suppress_set_sums,
    suppress_sums,
)
from recs_desktop.reporting.disclosure.weights import suppress_weight_sums
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.run import Run
from recs_desktop.schema.fuel_dataset import Levels
from recs_desktop.tables.disclosure_scope import SummedQuantity

_SUBSET_COST = 1e-4
"""Sums over a subset only describe the data, so they are suppressed before any result."""
_GROUP_COST = 0.1


class SuppressionPlan:
    """The suppressed sums of one fuel.

    Levels are indexed in this order: all homes, the levels of each breakdown, and the subsets.
    """

    def __init__(self, context: TableContext) -> None:
        self.context = context
        self._run = context.run
        self.contributors = contributors = build_contributor_matrix(context)
        end_use_count = len(contributors.fuel.keys)
        self.all_end_uses = frozenset(range(end_use_count))
        singles = (frozenset([index]) for index in range(end_use_count))
        self.aggregates = list(
            dict.fromkeys([*singles, *contributors.aggregates.values(), self.all_end_uses])
        )
        self._membership = build_membership_matrix(self.aggregates, end_use_count) > 0
        self.classes = build_home_classes(
            len(contributors.weights), contributors.breakdowns.values(), contributors.subsets.values()
        )
        offsets = dict(zip(["", *contributors.breakdowns], self.classes.level_offsets, strict=False))
        self.level_indices = {
            (by, key, name): int(offsets[by]) + position
            for by, levels in contributors.breakdowns.items()
            for key, names in (("level", levels.codes), ("level_label", levels.labels))
            for position, name in enumerate(names)
        } | {("", "level", "all"): ALL_HOMES_LEVEL}
        """By the breakdown's name, the key of the column that identifies the level, and its value."""
        self.subset_indices = dict(
            zip(contributors.subsets, self.classes.level_offsets[len(offsets) :], strict=False)
        )

    def is_suppressed(
        self, quantity: SummedQuantity, end_uses: EndUseSet, levels: IndexArray, method: str = ""
    ) -> BoolArray:
        """Return whether the sum of `quantity` over `end_uses` is suppressed in each of `levels`.

        A sum that is not in `aggregates` is released only if it can be derived from released sums.
        """
        if quantity == "homes":
            return _compute_weight_masks(self._run)[0][levels]
        aggregate = self.all_end_uses if quantity == "fuel" else end_uses
        indices = [self.aggregates.index(aggregate)] if aggregate in self.aggregates else sorted(aggregate)
        if quantity == "owners":
            if self.contributors.fuel.unknown_index in aggregate:
                # Some methods allocate the residual end use to every home that uses the fuel.
                indices = [*indices, self.aggregates.index(self.all_end_uses)]
            return _combine_columns(
                _compute_weight_masks(self._run)[1][self.contributors.fuel.name][levels], indices
            )
        mask = self.compute_energy_mask(method if method in self.methods else "")[levels]
        if aggregate in self.aggregates:
            return mask[:, indices[0]]
        # It also equals the total less the other end uses, unless one of those is suppressed.
        complement = [self.aggregates.index(self.all_end_uses), *(self.all_end_uses - aggregate)]
        return _combine_columns(mask, indices) & _combine_columns(mask, complement)

    def has_suppressed_sums(self, quantities: Collection[SummedQuantity], levels: IndexArray) -> bool:
        """Whether any method suppresses any sum in `levels`."""
        masks = [self.compute_energy_mask(method) for method in ("", *self.methods)]
        if {"owners", "homes"} & set(quantities):
            masks.append(_compute_weight_masks(self._run)[1][self.contributors.fuel.name])
        return any(mask[levels].any() for mask in masks)

    @memoize_on_instance
    def compute_energy_mask(self, method: str) -> BoolArray:
        """Return the (levels, aggregates) mask of the suppressed energy sums of `method`.

        All methods estimate the same quantities, so each mask includes the common mask, whose `method` is "".
        """
        suppressed = self.compute_energy_mask("") if method else None
        if not method or method in self.contributors.method_masks:
            for mask in (
                [self._get_method_contributors(method)] if method else self.contributors.nonzero_masks
            ):
                suppressed = suppress_sums(self.classes, mask, self._membership, self._costs, suppressed)
        assert suppressed is not None
        if method not in self.imputing_methods:
            return suppressed
        assert self.contributors.unbilled is not None
        mask = self.get_contributors(method)[-1 if method in self.contributors.method_masks else 0]
        level_count = self.breakdown_classes.level_count
        extended = protect_imputed_values(
            self.breakdown_classes,
            mask,
            self.contributors.unbilled,
            self._membership,
            suppressed[:level_count],
        )
        return np.vstack([extended, suppressed[level_count:]])

    @cached_property
    def methods(self) -> tuple[str, ...]:
        """The methods whose suppression plans may differ from the common one."""
        return tuple(dict.fromkeys([*self.contributors.method_masks, *self.imputing_methods]))

    @cached_property
    def imputing_methods(self) -> tuple[str, ...]:
        """The methods whose totals, less the reference method's, would expose one or two unbilled homes."""
        return self.contributors.compared_methods if self.imputation_levels.any() else ()

    @cached_property
    def imputation_levels(self) -> BoolArray:
        """A mask of the levels, less the subsets, whose totals cannot be released under two methods."""
        if self.contributors.unbilled is None:
            return np.zeros(self.breakdown_classes.level_count, bool)
        return suppress_set_sums(self.breakdown_classes, self.contributors.unbilled)

    def get_contributors(self, method: str) -> list[BoolArray]:
        """Return (homes, end uses) masks of the nonzero values: the common ones, then `method`'s own."""
        if method not in self.contributors.method_masks:
            return list(self.contributors.nonzero_masks)
        return [*self.contributors.nonzero_masks, self._get_method_contributors(method)]

    @memoize_on_instance
    def _get_method_contributors(self, method: str) -> BoolArray:
        return self.contributors.method_masks[method]()

    @cached_property
    def breakdown_classes(self) -> HomeClasses:
        """As `classes`, without the levels of the billed and fitted homes."""
        return build_home_classes(len(self.contributors.weights), self.contributors.breakdowns.values())

    @cached_property
    def _costs(self) -> FloatArray:
        costs = compute_suppression_costs(self.classes, self.contributors.nonzero_masks[-1], self._membership)
        costs[list(self.subset_indices.values())] *= _SUBSET_COST
        return costs

    @cached_property
    def rare_end_uses(self) -> EndUseSet:
        """The end uses that only one or two fitted homes have, whose parameters are suppressed."""
        fitted = self.contributors.nonzero_masks[0][self.contributors.subsets["fitted"]]
        return frozenset(np.flatnonzero(is_small_count(fitted.sum(axis=0))).tolist())

    def list_owner_sets(self) -> list[tuple[BoolArray, float]]:
        """Return the (homes,) mask of the owners of each aggregate, with its suppression cost.

        Groups cost less, because the appliance table reports the owners of single end uses.
        """
        return [
            (
                _combine_columns(self.contributors.ownership, aggregate),
                1.0 if aggregate.sum() == 1 or aggregate.all() else _GROUP_COST,
            )
            for aggregate in self._membership
        ]


def _combine_columns(mask: BoolArray, columns: list[int] | BoolArray) -> BoolArray:
    return np.logical_or.reduce(mask[:, columns], axis=1)


def build_home_classes(
    home_count: int, breakdowns: Collection[Levels], subsets: Collection[BoolArray] = ()
) -> HomeClasses:
    """Return the classes for these levels: all homes, the levels of each breakdown, and each subset."""
    return HomeClasses(
        [
            np.zeros(home_count, np.intp),
            *(levels.index for levels in breakdowns),
            *(np.where(members, 0, -1) for members in subsets),
        ],
        [1, *(len(levels.codes) for levels in breakdowns), *[1] * len(subsets)],
    )


@memoize_on_instance
def _compute_weight_masks(run: Run) -> tuple[BoolArray, dict[str, BoolArray]]:
    """Return the suppression masks of households (levels,) and, by fuel, of owners (levels, aggregates)."""
    plans = build_suppression_plans(run)
    contributors = next(iter(plans.values())).contributors
    levels = np.arange(1 + sum(len(breakdown.codes) for breakdown in contributors.breakdowns.values()))
    is_total_suppressed = np.logical_or.reduce(
        [plan.is_suppressed("fuel", plan.all_end_uses, levels) for plan in plans.values()]
    )
    if not run.calibrations:
        # Synthetic homes have no weights, so sums of weights are suppressed wherever the energy is.
        return is_total_suppressed, {fuel: plan.compute_energy_mask("") for fuel, plan in plans.items()}
    classes = build_home_classes(len(contributors.weights), contributors.breakdowns.values())
    owners = {fuel: plan.list_owner_sets() for fuel, plan in plans.items()}
    return suppress_weight_sums(classes, contributors.weights, owners, is_total_suppressed)


@memoize_on_instance
def build_suppression_plans(run: Run) -> dict[str, SuppressionPlan]:
    """Return the plan of each fuel, by name."""
    return {fuel: SuppressionPlan(TableContext(run, fuel)) for fuel in run.provenance.fuels}
