"""Tables that describe a dataset. They need no fit, so the Data page shows them too."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from recs_desktop.billing.solar import has_solar
from recs_desktop.core.arrays import BoolArray
from recs_desktop.reporting.results.table_spec import Section, TableSpec
from recs_desktop.schema.fuel_dataset import FuelDataset, HomeStatus
from recs_desktop.schema.issues import ValidationIssue
from recs_desktop.specification import Reporting
from recs_desktop.tables.disclosure_scope import (
    NO_HOUSEHOLD_DATA,
    CountedRows,
    DisclosureScope,
    LevelSums,
    SubsetSums,
)
from recs_desktop.tables.quotation import Quotation
from recs_desktop.tables.table import Column, Table, build_energy_column, build_percent_column, create_table
from recs_desktop.validation.data_summary import HOME_STATUS_DESCRIPTIONS, summarize_dataset

HOMES_COLUMN = Column("homes", "Homes", 0)
WEIGHTED_HOMES_COLUMN = Column("weighted_homes", "Weighted homes", 0)


def build_data_summary(dataset: FuelDataset) -> Table:
    overview = summarize_dataset(dataset)
    row = {
        "homes": overview.home_count,
        "fitted": len(dataset.fitted_homes),
        "weighted_homes": overview.weighted_home_count,
        "weighted_bill": overview.weighted_bill_total,
        "estimate_share": overview.estimate_share,
        "end_uses": len(overview.owner_counts),
        "cells": len(dataset.cells.codes),
    }
    total = "Weighted bill and generation" if has_solar(dataset.fuel) else "Weighted bill"
    columns = (
        HOMES_COLUMN,
        Column("fitted", "Homes in the fit", 0),
        WEIGHTED_HOMES_COLUMN,
        build_energy_column("weighted_bill", total, dataset.fuel.unit, overview.weighted_bill_total),
        build_percent_column("estimate_share", "Estimates’ share of the bill"),
        Column("end_uses", "End uses", 0),
        Column("cells", "Cells", 0),
    )
    return create_table("The data in brief", pd.DataFrame([row]), columns)


def build_home_status_table(dataset: FuelDataset) -> Table:
    overview = summarize_dataset(dataset)
    data = pd.DataFrame(list(HOME_STATUS_DESCRIPTIONS.values()), columns=["kind", "treatment"])
    data = data.assign(homes=overview.home_counts_by_status, weighted_homes=overview.weights_by_status)
    has_imputation_flags = bool(
        dataset.fuel.imputed or overview.home_counts_by_status[HomeStatus.IMPUTED_BILL]
    )
    return create_table(
        "Kinds of home",
        data if has_imputation_flags else data.drop(index=HomeStatus.IMPUTED_BILL.value),
        (
            Column("kind", "Homes that"),
            Column("treatment", "In the totals"),
            HOMES_COLUMN,
            WEIGHTED_HOMES_COLUMN,
        ),
        ""
        if has_imputation_flags
        else "No column flags imputed bills, so the checks cannot tell if there are any.",
    )


def build_estimates_table(dataset: FuelDataset) -> Table:
    overview = summarize_dataset(dataset)
    fuel = dataset.fuel
    totals = overview.estimate_totals
    data = pd.DataFrame({"end_use": fuel.keys, "label": fuel.labels, "homes": overview.owner_counts})
    return create_table(
        "Estimates before calibration",
        data.assign(
            column=[end_use.column for end_use in fuel.end_uses],
            share=totals / (overview.weighted_bill_total or float("nan")),
        ),
        (
            Column("end_use", "Key"),
            Column("label", "End use"),
            Column("column", "Column", shown=False),
            Column("homes", "Homes", 0),
            build_percent_column("share", "Share of bill"),
        ),
        "Homes are those that have the end use. Shares are weighted, over the homes with a bill above 0.",
        "" if overview.owner_counts.all() else "An end use that no home has keeps its prior, and totals 0.",
    )


def build_cells_table(dataset: FuelDataset) -> Table:
    overview = summarize_dataset(dataset)
    data = pd.DataFrame({"cell": dataset.cells.codes, "label": dataset.cells.labels})
    return create_table(
        "Homes per cell",
        data.assign(homes=overview.home_counts_by_cell, fitted=overview.fitted_counts_by_cell),
        (Column("label", "Cell"), Column("cell", "Codes"), HOMES_COLUMN, Column("fitted", "In the fit", 0)),
    )


def build_exclusions_table(dataset: FuelDataset) -> Table:
    rows = [
        (exclusion.reason, exclusion.homes, exclusion.weight)
        for exclusion in dataset.raw_table.history.exclusions
    ]
    return create_table(
        "Homes that the filters drop",
        pd.DataFrame(rows, columns=["filter", "homes", "weighted_homes"]),
        (
            Column("filter", "Kept where"),
            Column("homes", "Homes dropped", 0),
            Column(WEIGHTED_HOMES_COLUMN.key, "Weight dropped", 0),
        ),
        "Each filter counts only the homes that passed those above it.",
    )


def build_joins_table(dataset: FuelDataset) -> Table:
    rows = [
        (join.file, len(join.columns), join.matched, join.unmatched, join.unused)
        for join in dataset.raw_table.history.joins
    ]
    columns = (
        Column("file", "File"),
        Column("columns", "Columns added", 0),
        Column("matched", "Homes matched", 0),
        Column("unmatched", "Homes that it lacks", 0),
        Column("unused", "Its rows with no home", 0),
    )
    return create_table(
        "Joined files", pd.DataFrame(rows, columns=[column.key for column in columns]), columns
    )


def build_issues_table(issues: Sequence[ValidationIssue], title: str = "Problems") -> Table:
    """Validation errors quote household values, so a table of them is shown only in the window."""
    rows = [
        (
            issue.file,
            issue.row or float("nan"),
            issue.column,
            issue.cause[0].upper() + issue.cause[1:]
            if issue.row and issue.cause[0].islower()
            else issue.cause,
            issue.homes - 1 or float("nan"),
        )
        for issue in issues
    ]
    data = pd.DataFrame(rows, columns=["file", "row", "column", "cause", "more"])
    columns = (
        Column("file", "File", shown=len(set(data["file"]) - {""}) > 1),
        Column("row", "Row", 0, shown=bool(data["row"].notna().any())),
        Column("column", "Column", shown=any(data["column"])),
        Column("more", "More rows like it", 0, shown=bool(data["more"].notna().any())),
        Column("cause", "What was found"),
    )
    return create_table(title, data, columns)


def list_warning_quotations(dataset: FuelDataset) -> tuple[Quotation, ...]:
    """Return the data warnings that quote a statistic of one end use's estimates."""
    return tuple(
        Quotation(warning.cause, (label,))
        for warning in dataset.data_warnings
        if warning.quoted_column
        for end_use, label in zip(dataset.fuel.end_uses, dataset.fuel.labels, strict=True)
        if dataset.raw_table.find_column(end_use.column) == warning.quoted_column
    )


def build_data_warnings_table(dataset: FuelDataset) -> Table:
    table = build_issues_table(dataset.data_warnings, "Data warnings")
    return replace(table, quotations=list_warning_quotations(dataset))


def _select_by_status(dataset: FuelDataset, reporting: Reporting) -> Iterator[BoolArray]:
    return (dataset.home_statuses == status for status in HomeStatus)


@dataclass(frozen=True)
class DataTable:
    """As `TableSpec`, for a table that is built from a dataset alone."""

    key: str
    title: str
    build: Callable[[FuelDataset], Table]
    disclosure_scope: DisclosureScope
    is_applicable: Callable[[FuelDataset], bool] = lambda dataset: True

    def to_spec(self) -> TableSpec:
        return TableSpec(
            self.key,
            self.title,
            Section.RECORD,
            lambda context: self.build(context.dataset),
            is_applicable=lambda context: self.is_applicable(context.dataset),
            disclosure_scope=self.disclosure_scope,
        )


DATA_TABLES = (
    DataTable(
        "data_summary",
        "Data in brief",
        build_data_summary,
        (LevelSums(columns=("weighted_bill", "estimate_share"), subset="billed"),),
    ),
    DataTable(
        "data_remarks",
        "Data warnings",
        build_data_warnings_table,
        NO_HOUSEHOLD_DATA,
        lambda dataset: bool(dataset.data_warnings),
    ),
    DataTable(
        "data_exclusions",
        "Exclusions",
        build_exclusions_table,
        (CountedRows("homes"),),
        lambda dataset: bool(dataset.raw_table.history.exclusions),
    ),
    DataTable(
        "data_joins",
        "Joined files",
        build_joins_table,
        NO_HOUSEHOLD_DATA,
        lambda dataset: bool(dataset.raw_table.history.joins),
    ),
    DataTable(
        "data_kinds",
        "Kinds of home",
        build_home_status_table,
        (CountedRows("homes", protect_complement=True), SubsetSums(_select_by_status, "weight")),
    ),
    DataTable(
        "data_estimates",
        "Estimates",
        build_estimates_table,
        (LevelSums(("energy", "fuel"), subset="billed"),),
    ),
    DataTable(
        "data_cells",
        "Homes per cell",
        build_cells_table,
        NO_HOUSEHOLD_DATA,
        lambda dataset: len(dataset.cells.codes) > 1,
    ),
)
TABLE_SPECS = tuple(table.to_spec() for table in DATA_TABLES)
