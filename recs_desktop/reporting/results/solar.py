"""Consumption, generation and net consumption, for surveys in which some homes have solar panels."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from recs_desktop.billing.solar import has_solar, read_generation
from recs_desktop.core.arrays import BoolArray
from recs_desktop.estimation.intervals import summarize_draws
from recs_desktop.reporting.results.methods import build_error_columns
from recs_desktop.reporting.results.table_spec import Section, TableContext, TableSpec
from recs_desktop.schema.fuel_dataset import FuelDataset, HomeStatus
from recs_desktop.specification import Reporting
from recs_desktop.tables.disclosure_scope import CountedRows, LevelSums, SubsetSums
from recs_desktop.tables.table import Column, Table, build_energy_column, create_table

QUANTITIES = ("Use", "Generation", "Net, as billed")


def _compute_home_masks(dataset: FuelDataset) -> tuple[BoolArray, BoolArray]:
    """Return masks of the homes with a bill, and of those among them that generate."""
    generation = read_generation(dataset.raw_table, dataset.fuel)
    assert generation is not None
    billed = (dataset.home_statuses != HomeStatus.NO_BILL) & (dataset.design.weights > 0)
    return billed, billed & (generation > 0)


def compute_solar_totals(dataset: FuelDataset) -> pd.DataFrame:
    """Return weighted totals with sampling errors, for all homes with a bill and for those that generate."""
    generation = read_generation(dataset.raw_table, dataset.fuel)
    design = dataset.design
    assert generation is not None
    is_billed, has_generation = _compute_home_masks(dataset)
    frames = []
    for name, members in (("All homes", is_billed), ("Homes with solar", has_generation)):
        if not len(home_indices := np.flatnonzero(members)):
            continue
        use = dataset.annual_bills[home_indices]
        values = np.column_stack([use, generation[home_indices], use - generation[home_indices]])
        totals = design.compute_total(values, home_indices)
        variance = design.compute_total_variance(values, home_indices)
        estimates = summarize_draws(
            totals[None],
            variance,
            "both",
            np.array([False, False, True]),
            design.count_degrees_of_freedom(home_indices),
        )
        # Net is use less generation, so it discloses as much about the solar homes as generation does.
        cases = [len(home_indices), int(has_generation.sum()), int(has_generation.sum())]
        per_home = totals / design.weights[home_indices].sum()
        frames.append(
            pd.DataFrame(
                {"group": name, "quantity": QUANTITIES, **estimates, "per_home": per_home, "cases": cases}
            )
        )
    return pd.concat(frames)


def build_solar_table(context: TableContext) -> Table:
    dataset = context.dataset
    data = compute_solar_totals(context.dataset)
    unit = dataset.fuel.unit
    unbilled_count = int((dataset.home_statuses == HomeStatus.NO_BILL).sum())
    total = build_energy_column("estimate", "Total", unit, float(data["estimate"].max()))
    columns = (
        Column("group", "Homes"),
        Column("quantity", "Energy"),
        total,
        *build_error_columns(total),
        build_energy_column("per_home", "Per home", unit, float(data["per_home"].max())),
        Column("cases", "Cases", 0, shown=False),
    )
    return create_table(
        f"{context.fuel}: use, generation and net",
        data,
        columns,
        "Use is the bill plus the generation. The end uses add up to use, not to the net bill.",
        "Errors are those of sampling. They leave out any error in generation that is estimated from a size."
        if dataset.fuel.solar.size
        else "Errors are those of sampling.",
        f"Homes with no bill ({unbilled_count:,}) are left out here, though the end uses' totals model them."
        if unbilled_count
        else "",
    )


def _select_billed(dataset: FuelDataset, reporting: Reporting) -> Iterator[BoolArray]:
    yield _compute_home_masks(dataset)[0]


def _select_solar(dataset: FuelDataset, reporting: Reporting) -> Iterator[BoolArray]:
    yield _compute_home_masks(dataset)[1]


_SOLAR_ROWS = tuple(range(len(QUANTITIES), 2 * len(QUANTITIES)))
_DISCLOSURE_SCOPE = (
    CountedRows("cases", protect_complement=True),
    LevelSums(subset="billed"),
    SubsetSums(_select_billed, "weight", columns=("per_home",)),
    SubsetSums(_select_solar, "energy", rows=_SOLAR_ROWS),
    SubsetSums(_select_solar, "weight", rows=_SOLAR_ROWS, columns=("per_home",)),
)
TABLE_SPECS = (
    TableSpec(
        "solar",
        "Solar",
        Section.NATIONAL,
        build_solar_table,
        group="End uses",
        is_applicable=lambda context: (
            has_solar(context.dataset.fuel) and bool(np.isfinite(context.dataset.annual_bills).any())
        ),
        disclosure_scope=_DISCLOSURE_SCOPE,
    ),
)
