"""The tables and the chart of a run's scenarios."""

from collections.abc import Iterable, Iterator, Mapping
from typing import cast

import numpy as np
import pandas as pd
from msgspec.structs import replace

from recs_desktop.core.text_formatting import to_mid_sentence_case
from recs_desktop.engineering.scenario_settings import iter_change_phrases, list_condition_phrases
from recs_desktop.preprocessing.selection import describe_filter, redact_scenario_filters
from recs_desktop.reporting.results.all_fuels import build_combined_column
from recs_desktop.reporting.results.breakdowns import get_breakdown_labels, get_breakdowns
from recs_desktop.reporting.results.methods import BOUNDS_95, END_USE_COLUMNS, build_error_columns
from recs_desktop.reporting.results.scenarios.evaluation import get_evaluator, supports_scenarios
from recs_desktop.reporting.results.scenarios.impacts import (
    ALL,
    ALL_FUELS,
    ERROR_KEYS,
    ScenarioImpact,
)
from recs_desktop.reporting.results.scenarios.measures import MEASURE_LABELS, Measure
from recs_desktop.reporting.results.table_spec import Section, TableContext, TableOption, TableSpec
from recs_desktop.reporting.results.valuation.rates import get_emission_factor, has_prices
from recs_desktop.schema.scenario import Scenario
from recs_desktop.tables.conversion import convert_rows
from recs_desktop.tables.disclosure_scope import SCENARIO_CHANGES
from recs_desktop.tables.table import (
    BarChartSpec,
    Column,
    FigureSpec,
    IntervalPlotSpec,
    ReferenceLine,
    Table,
    build_energy_column,
    build_percent_column,
    create_table,
)

CHART_KEY = "scenario_chart"
IMPACTS_KEY = "scenario_impacts"
METHOD_NOTE = (
    "These are modelled changes, with no rebound: occupants behave as before. The intervals cover the "
    "calibration, sampling and the engineering assumptions."
)
_MEASURE_NOTES: dict[Measure, str] = {
    "energy": "",
    "cost": "Changes are valued at each home's average price. No fixed charge or equipment cost changes.",
    "co2": "Each fuel keeps its present average emission factor, which is taken as exact.",
}
_SETTINGS = ("scenarios", "breakdowns", "prices", "currency", "emission_factors", "unit")
_SCENARIO_COLUMN = Column("scenario", "Scenario")
_FUEL_COLUMN = Column("fuel", "Fuel")
_RELATIVE_COLUMN = build_percent_column("relative", "Change")


def _get_scenarios(context: TableContext) -> tuple[Scenario, ...]:
    return context.run.specification.reporting.scenarios


def describe_scenario(context: TableContext, scenario: Scenario) -> str:
    """Return a sentence with the scenario's changes and conditions, and how many homes meet those."""
    system = context.unit_system
    filters = redact_scenario_filters(scenario, context.run.specification.layout, context.dataset.raw_table)
    conditions = [*list_condition_phrases(scenario, system), *map(describe_filter, filters)]
    changes = list(iter_change_phrases(scenario, system)) or ["nothing changes"]
    selected_count = get_evaluator(context).get_changes(scenario, context.progress).selected_count
    selection = f" ({'; '.join(conditions)})" if conditions else ""
    uptake = f", with an uptake of {100 * scenario.uptake:g}%" if scenario.uptake < 1 else ""
    homes = f"{selected_count:,} of the surveyed homes{selection}{uptake}"
    return f"{scenario.name}: in {homes}, {'; '.join(changes)}."


def _iter_notes(context: TableContext, impacts: list[ScenarioImpact]) -> Iterator[str]:
    yield from (describe_scenario(context, impact.scenario) for impact in impacts)
    yield METHOD_NOTE
    yield _MEASURE_NOTES[impacts[0].measure]
    if omitted := list(dict.fromkeys(name for impact in impacts for name in impact.omitted_fuels)):
        missing = {"energy": "heat content", "cost": "price", "co2": "emission factor"}[impacts[0].measure]
        yield f"These fuels change too, but are omitted since they have no {missing}: {', '.join(omitted)}."
    fuels = impacts[0].evaluator.layout.fuels
    if any(not fuels[index].fit for impact in impacts for index in impact.rates):
        yield "A fuel that is not calibrated has no bills here, so its values are engineering estimates."


def _add_relative_change(data: pd.DataFrame) -> pd.DataFrame:
    return data.assign(relative=data["change"] / data["baseline"].where(data["baseline"] > 0))


def _estimate_in_fuel_units(impact: ScenarioImpact) -> pd.DataFrame:
    """Return a row for every end use of the fuels of `impact`, whose measure is energy."""
    evaluator = impact.evaluator
    value_keys = ["change", *ERROR_KEYS]
    estimates = impact.estimate_changes().set_index(["fuel", "end_use"])[value_keys]
    frames = []
    for fuel_index, entry in enumerate(evaluator.layout.fuels):
        if entry.fit or fuel_index in impact.rates:
            fuel = entry.fuel
            rows = estimates.reindex([(fuel.name, key) for key in fuel.keys], fill_value=0.0)
            identifiers = {"scenario": impact.scenario.name, "label": fuel.labels, "unit": fuel.unit}
            baselines = evaluator.baseline_totals[evaluator.layout.slices[fuel_index]]
            rate = impact.rates[fuel_index].average if fuel_index in impact.rates else 1.0
            frames.append((rows / rate).assign(**identifiers, baseline=baselines).reset_index())
    return pd.concat(frames)


def build_scenarios_table(context: TableContext) -> Table:
    impacts = [ScenarioImpact(context, scenario, "energy") for scenario in _get_scenarios(context)]
    data = pd.concat(map(_estimate_in_fuel_units, impacts), ignore_index=True)
    data = convert_rows(data, context.unit_system, ["baseline", "change", *ERROR_KEYS])
    template = build_energy_column("change", "Change", "", data["baseline"].max() / 100)
    change = Column("change", "Change", template.decimals, template.unit.strip(), template.scale)
    columns = (
        _SCENARIO_COLUMN,
        _FUEL_COLUMN,
        *END_USE_COLUMNS,
        replace(change, key="baseline", label="Baseline"),
        change,
        *build_error_columns(change),
        Column("unit", "Unit"),
        _RELATIVE_COLUMN,
    )
    title = "Scenarios: change in each fuel's end uses"
    return create_table(title, _add_relative_change(data), columns, *_iter_notes(context, impacts))


def _build_value_columns(context: TableContext, measure: Measure, data: pd.DataFrame) -> list[Column]:
    max_value = float(np.nan_to_num(data["change"].abs().max() or data["baseline"].max()))
    if measure == "energy":
        change = replace(build_combined_column(context.run, max_value), key="change", label="Change")
    else:
        unit = context.run.specification.reporting.currency if measure == "cost" else "kg CO₂"
        change = build_energy_column("change", "Change", unit, max_value)
    return [
        change,
        *build_error_columns(change),
        replace(change, key="baseline", label="Baseline"),
        _RELATIVE_COLUMN,
        Column("cases", "Cases", 0),
    ]


def _build_identifier_columns(shown_keys: Iterable[str]) -> list[Column]:
    levels = (Column("by", "By"), Column("level", "Code"), Column("level_label", "Level"))
    columns = (_SCENARIO_COLUMN, *levels, _FUEL_COLUMN, *END_USE_COLUMNS)
    return [replace(column, shown=column.key in shown_keys) for column in columns]


def build_impacts_table(context: TableContext) -> Table:
    measure = cast(Measure, context.selections[MEASURE.key])
    impacts = [ScenarioImpact(context, scenario, measure) for scenario in _get_scenarios(context)]
    breakdowns = get_breakdowns(context).values()
    data = pd.concat(impact.estimate_changes(columns) for columns in ((), *breakdowns) for impact in impacts)
    shown_keys = ["scenario", "fuel", "label", *(("by", "level_label") if breakdowns else ())]
    return create_table(
        f"Scenarios: change in {to_mid_sentence_case(MEASURE_LABELS[measure])}",
        _add_relative_change(data),
        (*_build_identifier_columns(shown_keys), *_build_value_columns(context, measure, data)),
        *_iter_notes(context, impacts),
    )


def build_scenario_chart(context: TableContext) -> Table:
    """Chart all homes by fuel and end use, or the levels of a breakdown by fuel."""
    measure = cast(Measure, context.selections[MEASURE.key])
    name = context.selections[SCENARIO.key]
    scenario = next(scenario for scenario in _get_scenarios(context) if scenario.name == name)
    columns = get_breakdowns(context).get(context.selections[BY.key], ())
    impact = ScenarioImpact(context, scenario, measure)
    data = _add_relative_change(impact.estimate_changes(columns))
    quantity = to_mid_sentence_case(MEASURE_LABELS[measure])
    axis = f"Change in {quantity}"
    figure: FigureSpec
    if columns:
        data = data[data["end_use"] == ALL].assign(category=data["level_label"])
        figure = IntervalPlotSpec(
            "category", "change", axis, "fuel", outer=BOUNDS_95, references=(ReferenceLine(0),)
        )
    else:
        # A fuel in which one end use changes needs no total beside it.
        is_repeated = (data["end_use"] == ALL) & (data.groupby("fuel")["fuel"].transform("size") == 2)
        categories = data["fuel"] + ": " + data["label"].map(to_mid_sentence_case)
        data = data.assign(category=categories.where(data["fuel"] != ALL_FUELS, ALL_FUELS))[~is_repeated]
        totals = tuple(data.loc[data["end_use"] == ALL, "category"])
        figure = BarChartSpec(
            "category",
            "change",
            axis,
            BOUNDS_95,
            share="relative",
            share_label="the change from its baseline",
            muted=totals,
        )
    identifiers = [
        Column("category", "Level" if columns else "End use"),
        *_build_identifier_columns(["fuel"] if columns else []),
    ]
    return create_table(
        f"{scenario.name}: change in {quantity}",
        data,
        (*identifiers, *_build_value_columns(context, measure, data)),
        *_iter_notes(context, [impact]),
        figure=figure,
    )


def _get_measure_choices(context: TableContext) -> Mapping[str, str]:
    specification = context.run.specification
    datasets = [calibration.survey for calibration in context.run.calibrations.values()]
    is_available = {
        "energy": True,
        "cost": not datasets or any(has_prices(dataset, specification.reporting) for dataset in datasets),
        # Without the main fuel's factor, a switch to that fuel would appear to emit nothing.
        "co2": not datasets or get_emission_factor(datasets[0].fuel, specification),
    }
    return {measure: label for measure, label in MEASURE_LABELS.items() if is_available[measure]}


def _has_scenarios(context: TableContext) -> bool:
    is_main_fuel = context.fuel == next(iter(context.run.provenance.fuels))
    return is_main_fuel and bool(_get_scenarios(context)) and supports_scenarios(context.run)


SCENARIO = TableOption(
    "scenario",
    "Scenario",
    lambda context: {scenario.name: scenario.name for scenario in _get_scenarios(context)},
    export_count=None,
)
MEASURE = TableOption("measure", "Measure", _get_measure_choices)
EVERY_MEASURE = TableOption("measure", "Measure", _get_measure_choices, export_count=None)
BY = TableOption("by", "By", lambda context: {"": "End use", **get_breakdown_labels(context)})

TABLE_SPECS = tuple(
    TableSpec(
        key,
        title,
        Section.SCENARIOS,
        build,
        options,
        is_applicable=_has_scenarios,
        depends_on=_SETTINGS,
        disclosure_scope=SCENARIO_CHANGES,
    )
    for key, title, build, options in (
        (CHART_KEY, "Scenario chart", build_scenario_chart, (SCENARIO, MEASURE, BY)),
        (IMPACTS_KEY, "Impacts", build_impacts_table, (EVERY_MEASURE,)),
        ("scenarios", "Scenarios", build_scenarios_table, ()),
    )
)
