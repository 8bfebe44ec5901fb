"""The report's sections of tables: the primary model's estimates, largest first, abridged to fit a page."""

import calendar
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd
from msgspec import structs

from recs_desktop.export.report.context import ReportContext
from recs_desktop.export.report.days import build_day_elements
from recs_desktop.export.report.elements import (
    ColumnType,
    ReportElement,
    ReportTable,
    classify_text_column,
    format_number,
)
from recs_desktop.reporting.disclosure.release import WITHHELD_FLAG
from recs_desktop.reporting.results.breakdowns import BY
from recs_desktop.reporting.results.energy_balance.estimates import COLUMN_KEYS
from recs_desktop.reporting.results.methods import BOUNDS_95, TOTAL_LABEL
from recs_desktop.reporting.results.precision import MAX_MARGIN
from recs_desktop.tables.table import Column, Table

_MAX_LEVEL_COLUMNS = 12
_MAX_END_USE_COLUMNS = 5
_VALUATION_LABELS = {"costs": "Cost", "emissions": "Emissions"}


def build_main_totals_section(context: ReportContext) -> Iterator[ReportElement]:
    """Yield each fuel's largest end uses and the energy balance, unless the report has the full tables."""
    if "end_uses" in context.run.specification.reporting.sections:
        return
    for fuel, summary in context.find_tables_by_fuel("summary"):
        table = replace(summary, title=f"{fuel} by end use", notes=())
        yield context.build_table(table, ["label", "estimate", *BOUNDS_95, "share"])
    for table in context.find_tables(context.fuels[0], "energy_balance_grid"):
        yield context.build_table(table, ["fuel", *COLUMN_KEYS])


def build_end_uses_section(context: ReportContext) -> Iterator[ReportElement]:
    for fuel in context.fuels:
        yield from map(
            context.build_table,
            context.find_tables(fuel, "end_uses") or context.find_tables(fuel, "national_table"),
        )
        for table in context.find_tables(fuel, "precision"):
            if (table.data["margin"] > MAX_MARGIN).any():
                keys = [column.key for column in table.shown_columns if column.decimals is not None]
                yield context.build_table(table, ["label", *keys])
    for table in context.find_tables(context.fuels[0], "all_fuels"):
        keys = [key for key in table.data if key == "label" or key.startswith("fuel_")]
        yield context.build_table(_sort_descending(table, "estimate"), [*keys, "estimate", *BOUNDS_95])
    for table in context.find_tables(context.fuels[0], "energy_balance_grid"):
        yield context.build_table(table, ["fuel", *COLUMN_KEYS])
    for table in context.find_tables(context.fuels[0], "energy_balance"):
        # The grid above has the same notes.
        yield context.build_table(replace(table, notes=()), ["fuel", "label", "estimate", *BOUNDS_95])


def build_breakdowns_section(context: ReportContext) -> Iterator[ReportElement]:
    for fuel in context.fuels:
        for by, by_label in context.list_choices(fuel, "breakdown_table", BY).items():
            totals = context.find_tables(fuel, "breakdown_table", by=by, measure="total")
            averages = context.find_tables(fuel, "breakdown_table", by=by, measure="average")
            if totals and averages:
                yield _build_breakdown_table(context, f"{fuel} by {by_label}", totals[0], averages[0])


def _build_breakdown_table(context: ReportContext, title: str, totals: Table, averages: Table) -> ReportTable:
    """Tabulate end uses in rows and levels in columns or, if there are many levels, the transpose."""
    has_cases = totals.data.groupby("end_use")["cases"].transform("sum") > 0
    total_key, *end_use_keys = _rank_end_uses(totals.data[has_cases])
    cells = _tabulate_estimates(totals, "level_label")[[total_key, *end_use_keys]]
    per_home = _tabulate_estimates(averages, "level_label")[total_key]
    cells.columns = _get_end_use_labels(totals.data, cells.columns)
    notes = ["The workbook has each estimate's interval."]
    if is_long := len(cells) > _MAX_LEVEL_COLUMNS:
        notes = ["These are the largest end uses. The workbook has all, with their intervals."]
        cells = cells.iloc[:, : 1 + _MAX_END_USE_COLUMNS]
    cells = cells.assign(**{f"All, per home ({averages.get_column('estimate').unit})": per_home})
    notes.insert(0, _format_flag_note(context, cells))
    cells, row_header = (cells, "Level") if is_long else (cells.T, "End use")
    caption = context.assign_caption("Table", f"{title} ({totals.get_column('estimate').unit})")
    return _build_table_from_cells(caption, row_header, cells, notes)


def _rank_end_uses(data: pd.DataFrame) -> list[str]:
    """Return the key of the sum over the most end uses, then those of single end uses in descending order."""
    totals = data.groupby("end_use")["estimate"].sum().sort_values(ascending=False, kind="stable")
    total_key = max(totals.index, key=lambda key: key.count("+"))
    return [total_key, *(key for key in totals.index if "+" not in key and key != total_key)]


def _get_end_use_labels(data: pd.DataFrame, keys: Sequence[str] | pd.Index) -> list[str]:
    return data.drop_duplicates("end_use").set_index("end_use")["label"][list(keys)].tolist()


def _tabulate_estimates(table: Table, row_key: str) -> pd.DataFrame:
    """Pivot the formatted estimates, or their flags, to rows by `row_key` and columns by end use."""
    data = table.data
    texts = pd.Series(
        [format_number(value, table.get_column("estimate")) for value in data["estimate"]], data.index
    )
    if "flag" in data:
        texts = texts.where(data["flag"] == "", data["flag"])
    pivoted = data.assign(text=texts.replace("", WITHHELD_FLAG)).pivot(
        index=row_key, columns="end_use", values="text"
    )
    return pivoted.loc[data[row_key].unique()]


def _format_flag_note(context: ReportContext, cells: pd.DataFrame) -> str:
    reporting = context.run.specification.reporting
    meanings = {
        "Q": f"the relative standard error is above {reporting.max_rse:g}%, or fewer than "
        f"{reporting.min_cases} sampled homes have it",
        "N": "no sampled home has it",
        WITHHELD_FLAG: "withheld for confidentiality",
    }
    return " ".join(f"{flag}: {text}." for flag, text in meanings.items() if (cells == flag).any(axis=None))


def _build_table_from_cells(
    caption: str, row_header: str, cells: pd.DataFrame, notes: Sequence[str]
) -> ReportTable:
    number_types: list[ColumnType] = ["number"] * cells.shape[1]
    return ReportTable(
        list(cells.itertuples(name=None)),
        (classify_text_column(cells.index), *number_types),
        (row_header, *cells.columns),
        caption,
        tuple(filter(None, notes)),
    )


def build_appliances_section(context: ReportContext) -> Iterator[ReportElement]:
    keys = [
        "label",
        "owners",
        "saturation",
        "saturation_se",
        "per_owner",
        *(f"per_owner_{bound}" for bound in BOUNDS_95),
    ]
    for fuel, table in context.find_tables_by_fuel("appliances"):
        has_flag_note = table.data["flag"].isin(("Q", "N")).any()
        table = context.select_primary_rows(fuel, table)
        data = table.data[table.data["cases"] > 0].assign(
            total=lambda rows: rows["owners"] * rows["per_owner"]
        )
        flag_keys = ["flag"] * bool((data["flag"] != "").any())
        # The first note explains the columns, as the section's introduction already does.
        table = table.drop_note(0)
        if has_flag_note and not flag_keys:
            table = table.drop_note(0)
        yield context.build_table(_sort_descending(replace(table, data=data), "total"), keys + flag_keys)


def build_monthly_section(context: ReportContext) -> Iterator[ReportElement]:
    for fuel, table in context.find_tables_by_fuel("monthly"):
        for chart in context.find_tables(fuel, "monthly_chart"):
            yield from context.build_figures(chart)
        cells = _tabulate_estimates(table, "month")[_rank_end_uses(table.data)[: 1 + _MAX_END_USE_COLUMNS]]
        cells.columns = _get_end_use_labels(table.data, cells.columns)
        cells.index = pd.Index([calendar.month_name[month] for month in cells.index])
        notes = [_format_flag_note(context, cells), "The workbook has every end use, with its intervals."]
        caption = context.assign_caption("Table", f"{table.title} ({table.get_column('estimate').unit})")
        yield _build_table_from_cells(caption, "Month", cells, notes)
        yield from build_day_elements(context, fuel)
        for normalized in context.find_tables(fuel, "normal_year"):
            end_use_rows = normalized.data[normalized.data["end_use"].isin(_rank_end_uses(normalized.data))]
            normalized = _sort_descending(replace(normalized, data=end_use_rows), "estimate")
            yield context.build_table(normalized, ["label", "actual", "estimate", *BOUNDS_95, "change"])
        for savings in context.find_tables(fuel, "savings"):
            keys = [
                f"{name}{suffix}" for name in ("share", "saving") for suffix in ("", "_lower_95", "_upper_95")
            ]
            # The second note describes the measures of fit, which only the workbook has.
            yield context.build_table(savings.drop_note(1), ["comparison", "homes", *keys])


def build_costs_section(context: ReportContext) -> Iterator[ReportElement]:
    """Yield each fuel's costs and emissions in one table, then its solar generation."""
    for fuel in context.fuels:
        candidates = {
            "costs": context.find_tables(fuel, "costs"),
            "emissions": context.find_tables(fuel, "emissions"),
        }
        if tables := {
            name: context.select_primary_rows(fuel, matches[0])
            for name, matches in candidates.items()
            if matches
        }:
            yield context.build_table(
                _join_valuation_tables(fuel, tables, context.find_tables(fuel, "valuation_totals"))
            )
        yield from map(context.build_table, context.find_tables(fuel, "solar"))


def _join_valuation_tables(fuel: str, tables: dict[str, Table], totals: list[Table]) -> Table:
    """`tables` are by key. `totals` is empty for a copy for sharing that was saved without that table."""
    first = next(iter(tables.values()))
    data = first.data[["label"]].reset_index(drop=True)
    columns = [Column("label", "End use")]
    for name, table in tables.items():
        for key in ("estimate", *BOUNDS_95):
            column = structs.replace(table.get_column(key), key=f"{name}_{key}")
            columns.append(
                structs.replace(column, label=_VALUATION_LABELS[name]) if key == "estimate" else column
            )
            data[column.key] = table.data[key].to_numpy()
    # The first note of each says that the primary model comes first, but here it is the only one.
    notes = [note for table in tables.values() for note in table.drop_note(0).notes]
    if totals:
        data = pd.concat([totals[0].data.reindex(columns=data.columns), data])
    elif data.notna().all(axis=None):
        sums = {f"{name}_estimate": table.data["estimate"].sum() for name, table in tables.items()}
        data = pd.concat([pd.DataFrame([{"label": TOTAL_LABEL, **sums}]), data])
    title = f"{fuel}: {' and '.join(_VALUATION_LABELS[name].lower() for name in tables)} by end use"
    combined = Table(
        title,
        data,
        tuple(columns),
        tuple(dict.fromkeys(notes)),
        rating=first.rating,
        suppression_note=max(table.suppression_note for table in tables.values()),
    )
    return _sort_descending(combined, columns[1].key)


def _sort_descending(table: Table, key: str) -> Table:
    return replace(table, data=table.data.sort_values(key, ascending=False, kind="stable"))
