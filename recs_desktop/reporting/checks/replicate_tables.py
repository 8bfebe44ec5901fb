"""Plots of posterior predictive replicates against the official estimates and the bills.

They correspond to the paper's Figures 6 and 7.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import BoolArray, sample_indices
from recs_desktop.diagnostics.predictive.kernel_density import (
    build_density_grid,
    estimate_density,
    estimate_home_density,
)
from recs_desktop.diagnostics.predictive.replicates import Replicator
from recs_desktop.estimation.home_selection import is_fuel_user
from recs_desktop.reporting.results.methods import (
    OFFICIAL,
    EndUseAggregate,
    list_group_aggregates,
    list_single_end_uses,
)
from recs_desktop.reporting.results.table_spec import MODEL, Section, TableContext, TableOption, TableSpec
from recs_desktop.schema.fuel_dataset import FuelDataset, OfficialEstimate
from recs_desktop.specification import Reporting
from recs_desktop.tables.disclosure_scope import HomeDistribution, LevelSums, ScopePart, SubsetSums
from recs_desktop.tables.table import (
    Column,
    LinePlotSpec,
    ReferenceLine,
    Table,
    build_density_column,
    build_energy_column,
    create_table,
)

BILL = EndUseAggregate((), "The bill", ())
REPLICATE_DENSITY_COUNT = 50
MAX_DENSITY_HOMES = 20_000


def _list_quantities(context: TableContext) -> dict[str, EndUseAggregate]:
    dataset = context.dataset
    is_observed = dataset.estimates[sample_indices(dataset.fitted_homes, MAX_DENSITY_HOMES)].max(axis=0) > 0
    aggregates = [
        aggregate
        for aggregate in (*list_single_end_uses(dataset), *list_group_aggregates(dataset))
        if is_observed[list(aggregate.end_uses)].any()
    ]
    return {"bill": BILL, **{aggregate.key: aggregate for aggregate in aggregates}}


def _list_definitions(context: TableContext) -> dict[str, str]:
    paper_option = (
        {"paper": "The paper's (noise of the whole bill)"} if context.selections["quantity"] != "bill" else {}
    )
    return {"model": "The model's own", **paper_option}


# Three are exported: the bill and, with the paper's end uses, heating and cooling.
QUANTITY = TableOption(
    "quantity",
    "Quantity",
    lambda context: {key: aggregate.label for key, aggregate in _list_quantities(context).items()},
    3,
)
DEFINITION = TableOption("definition", "Replicate", _list_definitions)


def _resolve_selection(
    context: TableContext,
) -> tuple[EndUseAggregate, Replicator, OfficialEstimate | None, str]:
    """Return the selected quantity, its replicator, the estimate to compare it with, and a note."""
    aggregate = _list_quantities(context)[context.selections[QUANTITY.key]]
    uses_bill_noise = context.selections[DEFINITION.key] == "paper"
    replicator = Replicator(context.fit, aggregate.end_uses, uses_bill_noise)
    if aggregate is BILL:
        return (
            aggregate,
            replicator,
            OfficialEstimate("Billed", (), context.dataset.annual_bills),
            "Over the homes in the fit.",
        )
    official = next(
        (
            estimate
            for estimate in context.dataset.officials
            if tuple(sorted(estimate.end_uses)) == aggregate.end_uses
        ),
        None,
    )
    note = "Replicates are calibrated values, before reconciliation."
    if uses_bill_noise:
        note = (
            "The paper's definition, over the homes in the fit: the end use gets the noise of the whole "
            "bill and is clipped at 0, which inflates small end uses."
        )
    return (
        aggregate,
        replicator,
        official,
        note + (" It has no official estimate." if official is None else ""),
    )


def build_replicated_total_plot(context: TableContext) -> Table:
    aggregate, replicator, official, note = _resolve_selection(context)
    dataset = context.dataset
    totals = replicator.sample_totals(context.progress)
    home_indices = replicator.home_indices
    name = "Billed" if aggregate is BILL else "Official"
    references = []
    probability_note = ""
    if official:
        weights = dataset.design.weights[home_indices]
        official_total = (
            official.total if official.values is None else float(weights @ official.values[home_indices])
        )
        references = [ReferenceLine(official_total, name)]
        upper_tail_share = (totals >= official_total).mean()
        probability_note = (
            f"{upper_tail_share:.1%} of the replicates are at or above the {name.lower()} total."
        )
    grid = build_density_grid(np.append(totals, totals.mean() + 4 * totals.std() * np.array([-1, 1])), 0.0)
    total_column = build_energy_column("total", "Weighted total", dataset.fuel.unit, float(grid[-1]))
    return create_table(
        f"{aggregate.label}: replicated national total, {context.fit.model.title}",
        pd.DataFrame(
            {"series": context.fit.model.title, "total": grid, "density": estimate_density(totals, grid)}
        ),
        (
            Column("series", "Model", shown=False),
            total_column,
            Column("density", "Density", 4, scale=1 / total_column.scale),
        ),
        note,
        probability_note,
        figure=LinePlotSpec("total", "density", "series", style="filled", vertical=tuple(references)),
    )


def build_replicated_densities_plot(context: TableContext) -> Table:
    aggregate, replicator, official, note = _resolve_selection(context)
    dataset = context.dataset
    home_indices = sample_indices(replicator.home_indices, MAX_DENSITY_HOMES)
    rng = np.random.default_rng(context.fit.settings.seed)
    weights = dataset.design.weights[home_indices]
    replicates = replicator.sample_values(context.fit.thin_draws(REPLICATE_DENSITY_COUNT), home_indices, rng)
    lines = [("Replicates", values) for values in replicates]
    if official and official.values is not None:
        lines.append(("Billed" if aggregate is BILL else "Official", official.values[home_indices]))
    grid_values = np.concatenate([values[values != 0] for _, values in (*lines[:4], lines[-1])])
    grid = build_density_grid(grid_values if len(grid_values) else np.zeros(1), 0.01)
    densities = [
        estimate_home_density(values[values != 0], grid, weights[values != 0]) for _, values in lines
    ]
    data = pd.DataFrame(
        {
            "series": np.repeat([name for name, _ in lines], len(grid)),
            "line": np.repeat(np.arange(1, len(lines) + 1), len(grid)),
            "value": np.tile(grid, len(lines)),
            "density": np.concatenate(densities),
        }
    )
    return create_table(
        f"{aggregate.label}: {REPLICATE_DENSITY_COUNT} replicate densities, {context.fit.model.title}",
        data,
        (
            Column("series", "Series"),
            Column("line", "Line", 0),
            build_energy_column("value", "Annual use of one home", dataset.fuel.unit, float(grid[-1])),
            build_density_column(grid, dataset.fuel.unit),
        ),
        note,
        "Weighted, among the homes that have it.",
        f"From a random sample of {len(home_indices):,} homes."
        if len(home_indices) < len(replicator.home_indices)
        else "",
        figure=LinePlotSpec("value", "density", "series", "line", muted=("Replicates",)),
    )


def _select_replicated_homes(dataset: FuelDataset, reporting: Reporting) -> Iterator[BoolArray]:
    yield is_fuel_user(dataset.home_statuses)


def _get_total_scope(selections: Mapping[str, str]) -> tuple[ScopePart, ...]:
    if selections[QUANTITY.key] == "bill" or selections[DEFINITION.key] == "paper":
        return LevelSums(method=OFFICIAL), LevelSums(subset="fitted", method=OFFICIAL)
    return LevelSums(method=OFFICIAL), SubsetSums(_select_replicated_homes, "energy", method=OFFICIAL)


def _get_density_scope(selections: Mapping[str, str]) -> tuple[ScopePart, ...]:
    return *_get_total_scope(selections), HomeDistribution()


_OPTIONS = (MODEL, QUANTITY, DEFINITION)
TABLE_SPECS = (
    TableSpec(
        "replicated_densities",
        "Replicate densities",
        Section.PREDICTIVE,
        build_replicated_densities_plot,
        _OPTIONS,
        disclosure_scope=_get_density_scope,
    ),
    TableSpec(
        "replicated_total",
        "Replicated total",
        Section.PREDICTIVE,
        build_replicated_total_plot,
        _OPTIONS,
        disclosure_scope=_get_total_scope,
    ),
)
