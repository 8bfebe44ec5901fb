"""Estimates compared with meter readings, and the expected gain from metering each end use."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import BoolArray
from recs_desktop.estimation.metering import (
    ADDITIONAL_METER_COUNT,
    estimate_metering_gains,
    predict_held_out_readings,
)
from recs_desktop.reporting.results.home_columns import build_id_column, get_home_ids
from recs_desktop.reporting.results.methods import (
    END_USE_COLUMNS,
    build_total_column,
    compute_method_allocation,
    get_reconciliation_rule,
)
from recs_desktop.reporting.results.reliability import ERROR_MODEL, get_error_model_choices
from recs_desktop.reporting.results.table_spec import Section, TableContext, TableSpec
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.specification import Reporting
from recs_desktop.tables.disclosure_scope import END_USE_SUMS, PER_HOME, CountedRows, SubsetSums
from recs_desktop.tables.quotation import Quotation
from recs_desktop.tables.table import (
    Column,
    IntervalPlotSpec,
    ReferenceLine,
    ScatterPlotSpec,
    Table,
    build_percent_column,
    create_table,
)

GROUP = "Meters"
HALF_WIDTH_IN_SDS = 1.96
HELD_OUT_NOTE = (
    "Held out means that the estimate used the home's bill and the other homes' meters, but not its own. "
    "In every other table a metered home keeps its readings."
)


def _compare_readings(context: TableContext) -> pd.DataFrame:
    """Return a row for each reading, with the engineering, prorated and held-out estimates of it."""
    dataset = context.dataset
    fit = context.fit
    meters = dataset.meters
    rows, end_uses = np.nonzero(~np.isnan(meters.readings))
    home_indices = meters.home_indices[rows]
    prorated = compute_method_allocation(context, "prorated").home_values[meters.home_indices]
    rule = get_reconciliation_rule(context, fit.model.name)
    held_out = predict_held_out_readings(fit, rule, progress=context.progress)
    return pd.DataFrame(
        {
            "id": get_home_ids(dataset).to_numpy()[home_indices],
            "row": home_indices,
            "end_use": np.take(dataset.fuel.keys, end_uses),
            "label": np.take(dataset.fuel.labels, end_uses),
            "metered": meters.readings[rows, end_uses],
            "engineering": dataset.estimates[home_indices, end_uses],
            "prorated": prorated[rows, end_uses],
            "held_out": held_out[rows, end_uses],
        }
    )


def _build_energy_columns(context: TableContext) -> list[Column]:
    labels = {
        "metered": "Meter",
        "engineering": "Engineering",
        "prorated": "Prorated",
        "held_out": "Held out",
    }
    return [Column(key, label, 0, context.dataset.fuel.unit) for key, label in labels.items()]


def build_meter_comparison(context: TableContext) -> Table:
    readings = _compare_readings(context)
    title = context.fit.model.title
    for method in ("prorated", "held_out"):
        readings[f"{method}_miss"] = (readings[method] - readings["metered"]).abs()
    groups = readings.drop(columns=["id", "row"]).groupby(["end_use", "label"])
    data = groups.mean().assign(homes=groups.size()).reset_index().sort_values("metered", ascending=False)
    metered = data["metered"].where(data["metered"] > 0)
    for method in ("prorated", "held_out"):
        data[f"{method}_error"] = data[method] / metered - 1
        data[f"{method}_home_error"] = data[f"{method}_miss"] / metered
    return create_table(
        f"Estimates against meters, {title}",
        data,
        (
            *END_USE_COLUMNS,
            Column("homes", "Homes", 0),
            *_build_energy_columns(context),
            build_percent_column("prorated_error", "Error, prorated", 0),
            build_percent_column("held_out_error", "Error, held out", 0),
            build_percent_column("prorated_home_error", "In one home, prorated", 0),
            build_percent_column("held_out_home_error", "In one home, held out", 0),
        ),
        "Unweighted means over the homes that meter the end use. The error in one home is the mean "
        "distance from the meter, over the mean reading.",
        HELD_OUT_NOTE,
        figure=IntervalPlotSpec(
            "label", "held_out_error", "Held-out estimate over meter", references=(ReferenceLine(0.0),)
        ),
    )


def build_metered_homes_table(context: TableContext) -> Table:
    return create_table(
        f"Each meter against its held-out estimate, {context.fit.model.title}",
        _compare_readings(context),
        (
            build_id_column(context.dataset),
            Column("row", "Row", shown=False, role="home"),
            *END_USE_COLUMNS,
            *_build_energy_columns(context),
        ),
        HELD_OUT_NOTE,
        figure=ScatterPlotSpec("held_out", "metered", diagonal=True),
    )


def build_metering_priorities(context: TableContext) -> Table:
    fit = context.fit
    dataset = context.dataset
    gains = estimate_metering_gains(fit, get_reconciliation_rule(context, fit.model.name), context.progress)
    data = pd.DataFrame(
        {
            "end_use": dataset.fuel.keys,
            "label": dataset.fuel.labels,
            "more_homes": gains.home_counts,
            "margin_now": HALF_WIDTH_IN_SDS * gains.sd_before,
            "margin_after": HALF_WIDTH_IN_SDS * gains.sd_after,
            "variance_removed": gains.variance_removed,
        }
    )
    data = data[(gains.home_counts > 0) & (gains.sd_before > 0)].sort_values(
        "variance_removed", ascending=False
    )
    data["narrowing"] = 1 - data["margin_after"] / data["margin_now"]
    advice = [
        Quotation(
            f"Meter {best.label} next: {best.more_homes} more homes would narrow its interval by about "
            f"{best.narrowing:.0%}.",
            (str(best.label),),
        )
        for best in data.head(1).itertuples()
    ]
    return create_table(
        f"Which end use to meter next, {fit.model.title}",
        data,
        (
            *END_USE_COLUMNS,
            Column("more_homes", "More homes", 0),
            build_total_column(dataset, "margin_now", "95% margin now"),
            build_total_column(dataset, "margin_after", "With the meters"),
            build_percent_column("narrowing", "Narrower by", 0),
            build_percent_column("variance_removed", "Of all totals' variance", 0),
        ),
        *(quotation.text for quotation in advice),
        f"Each row is for that end use alone, metered for a year in {ADDITIONAL_METER_COUNT} more of the "
        "homes that have it. "
        "Margins are of the calibration error: meters do not lessen sampling error. Rows are ranked by "
        "what they remove of all end uses' variances together, since what one gains the others lose.",
        figure=IntervalPlotSpec("label", "variance_removed", "Share of all totals' variance removed"),
        quotations=advice,
    )


def _has_meters(context: TableContext) -> bool:
    return bool(get_error_model_choices(context)) and len(context.dataset.meters.home_indices) > 0


def _select_metered(dataset: FuelDataset, reporting: Reporting) -> Iterator[BoolArray]:
    """Yield (homes, end uses) masks of all readings, those above 0, and those that have an estimate."""
    readings = np.full(dataset.estimates.shape, np.nan)
    readings[dataset.meters.home_indices] = dataset.meters.readings
    is_metered = ~np.isnan(readings)
    yield from (is_metered, readings > 0, is_metered & (dataset.estimates != 0))


TABLE_SPECS = (
    TableSpec(
        "meters",
        "Against meters",
        Section.INTERVALS,
        build_meter_comparison,
        (ERROR_MODEL,),
        GROUP,
        _has_meters,
        disclosure_scope=(
            CountedRows("homes", protect_complement=True),
            SubsetSums(_select_metered, "energy"),
            *END_USE_SUMS,
        ),
    ),
    TableSpec(
        "metered_homes",
        "Meter by meter",
        Section.INTERVALS,
        build_metered_homes_table,
        (ERROR_MODEL,),
        GROUP,
        _has_meters,
        disclosure_scope=PER_HOME,
    ),
    TableSpec(
        "meter_next",
        "What to meter next",
        Section.INTERVALS,
        build_metering_priorities,
        (ERROR_MODEL,),
        GROUP,
        lambda context: bool(get_error_model_choices(context)),
        disclosure_scope=END_USE_SUMS,
    ),
)
