"""Plots with one point for each home. They are exported only when requested by name."""

import numpy as np
import pandas as pd
import scipy

from recs_desktop.core.arrays import FloatArray
from recs_desktop.diagnostics.common import compute_critical_z, sample_checked_homes
from recs_desktop.diagnostics.comparison.loo import compute_loo
from recs_desktop.diagnostics.residuals.outliers import MAX_COOKS_DISTANCE, find_outliers
from recs_desktop.diagnostics.residuals.quantile_residuals import Residuals, compute_residuals
from recs_desktop.reporting.checks.common import COMPARISON, RESIDUALS, format_home_count, format_sample_note
from recs_desktop.reporting.checks.covariates import AGAINST, get_selected_covariate
from recs_desktop.reporting.results.home_columns import build_id_column, get_home_ids
from recs_desktop.reporting.results.table_spec import MODEL, TableContext
from recs_desktop.schema.raw_table import format_code
from recs_desktop.tables.disclosure_scope import PER_HOME
from recs_desktop.tables.table import Column, ReferenceLine, ScatterPlotSpec, Table, create_table

RESIDUAL_COLUMN = Column("standard", "Quantile residual", 2)
RESIDUAL_NOTE = (
    "A quantile residual is the normal deviate with the same tail probability as the bill. It is standard "
    "normal under a correct model, whatever its likelihood."
)
_SERIES_COLUMN = Column("series", "Kind")
_ZERO_LINE = (ReferenceLine(0.0),)
MAX_PLOTTED_K = 5.0
MARKED_HOME_COUNT = 5


def _get_residuals(context: TableContext) -> Residuals:
    return compute_residuals(context.fit, progress=context.progress)


def _build_home_table(
    context: TableContext,
    title: str,
    values: dict[Column, FloatArray | pd.Series],
    figure: ScatterPlotSpec,
    *notes: str,
) -> Table:
    dataset = context.dataset
    home_indices = sample_checked_homes(context.dataset)
    ids = get_home_ids(dataset).to_numpy()[home_indices]
    columns = {
        Column("row", "Position", 0, shown=False, role="home"): home_indices,
        build_id_column(dataset): [format_code(value) for value in ids.tolist()],
        Column("bill", "Bill", 0, dataset.fuel.unit): dataset.annual_bills[home_indices],
        **values,
    }
    data = pd.DataFrame({column.key: column_values for column, column_values in columns.items()})
    if figure.series:
        # The largest series is first, so that it has the first color and the others are drawn over it.
        data = data.sort_values(
            figure.series, key=lambda series: -series.map(series.value_counts()), kind="stable"
        )
    return create_table(
        f"{title}, {context.fit.model.title}",
        data,
        columns,
        *notes,
        format_sample_note(dataset),
        figure=figure,
    )


def _build_prediction_column(context: TableContext) -> Column:
    return Column("predicted", "Predicted bill", 0, context.dataset.fuel.unit)


def build_residual_plot(context: TableContext) -> Table:
    residuals = _get_residuals(context)
    values, column = get_selected_covariate(context, AGAINST)
    raw_column = Column("residual", "Bill minus prediction", 0, context.dataset.fuel.unit)
    return _build_home_table(
        context,
        "Residuals",
        {column: values, raw_column: residuals.raw, RESIDUAL_COLUMN: residuals.quantile},
        ScatterPlotSpec(column.key, RESIDUAL_COLUMN.key, horizontal=_ZERO_LINE),
        "Look for a horizontal band of constant width around 0.",
        RESIDUAL_NOTE,
    )


def build_qq_plot(context: TableContext) -> Table:
    residuals = _get_residuals(context).quantile
    expected = scipy.special.ndtri((residuals.argsort().argsort() + 0.5) / len(residuals))
    return _build_home_table(
        context,
        "Q–Q plot of the residuals",
        {Column("expected", "Normal quantile", 2): expected, RESIDUAL_COLUMN: residuals},
        ScatterPlotSpec("expected", RESIDUAL_COLUMN.key, diagonal=True),
        "Points should follow the line. Curvature indicates skewness, and an S shape heavy tails.",
        RESIDUAL_NOTE,
    )


def build_scale_location_plot(context: TableContext) -> Table:
    residuals = _get_residuals(context)
    sqrt_column = Column("root", "Square root of the absolute residual", 2)
    return _build_home_table(
        context,
        "Scale–location",
        {
            _build_prediction_column(context): residuals.predicted,
            sqrt_column: np.sqrt(np.abs(residuals.quantile)),
        },
        ScatterPlotSpec(
            "predicted", "root", horizontal=(ReferenceLine(0.8222, "Mean under a correct model"),)
        ),
        "An upward trend means that errors grow with the bill faster than the model allows.",
    )


def build_leverage_plot(context: TableContext) -> Table:
    residuals = _get_residuals(context)
    is_marked = residuals.cooks_distance >= np.sort(residuals.cooks_distance)[-MARKED_HOME_COUNT:][0]
    series = np.where(is_marked, f"The {MARKED_HOME_COUNT} largest Cook's distances", "Other homes")
    values = {
        Column("leverage", "Leverage", 3): residuals.leverage,
        RESIDUAL_COLUMN: residuals.quantile,
        Column("cooks_distance", "Cook's distance", 4): residuals.cooks_distance,
        _SERIES_COLUMN: series,
    }
    return _build_home_table(
        context,
        "Leverage and Cook's distance",
        values,
        ScatterPlotSpec("leverage", RESIDUAL_COLUMN.key, _SERIES_COLUMN.key, horizontal=_ZERO_LINE),
        "Leverage is how far a home's prediction follows its own bill. Cook's distance is how far the fit "
        f"would move without the home; the largest is {residuals.cooks_distance.max():.3f}.",
    )


def build_outlier_plot(context: TableContext) -> Table:
    residuals = _get_residuals(context)
    is_outlier = find_outliers(context.fit, context.progress)
    values = {
        _build_prediction_column(context): residuals.predicted,
        RESIDUAL_COLUMN: residuals.quantile,
        _SERIES_COLUMN: np.where(is_outlier, "Outliers", "Other homes"),
    }
    return _build_home_table(
        context,
        "Bills against predictions",
        values,
        ScatterPlotSpec("predicted", "bill", _SERIES_COLUMN.key, diagonal=True),
        f"Outliers ({format_home_count(int(is_outlier.sum()))}) have a quantile residual beyond "
        f"±{compute_critical_z(len(is_outlier)):.1f}, or a Cook's distance above {MAX_COOKS_DISTANCE:g}. "
        "A highly influential home is assessed with a refit without it.",
    )


def build_pareto_k_plot(context: TableContext) -> Table:
    loo = compute_loo(context.fit, progress=context.progress)
    series = np.where(
        loo.is_unreliable, "Unreliable", np.where(loo.pareto_k > loo.k_limit, "Refitted", "Reliable")
    )
    values = {
        _build_prediction_column(context): _get_residuals(context).predicted,
        Column("pareto_k", "Pareto k", 2): np.minimum(loo.pareto_k, MAX_PLOTTED_K),
        Column("elpd", "Held-out log density", 2): loo.elpd,
        _SERIES_COLUMN: series,
    }
    return _build_home_table(
        context,
        "Pareto k of each home",
        values,
        ScatterPlotSpec(
            "predicted", "pareto_k", _SERIES_COLUMN.key, horizontal=(ReferenceLine(loo.k_limit, "Limit"),)
        ),
        "Above the limit, a home is too influential to be left out by importance sampling.",
        f"A k above {MAX_PLOTTED_K:g} is shown as {MAX_PLOTTED_K:g}."
        if (loo.pareto_k > MAX_PLOTTED_K).any()
        else "",
    )


RESIDUAL_TABLE_SPECS = (
    RESIDUALS.create_spec(
        "residuals", "Residual plot", build_residual_plot, (MODEL, AGAINST), disclosure_scope=PER_HOME
    ),
    RESIDUALS.create_spec("residual_qq", "Q–Q plot", build_qq_plot, disclosure_scope=PER_HOME),
    RESIDUALS.create_spec(
        "scale_location", "Spread by size of bill", build_scale_location_plot, disclosure_scope=PER_HOME
    ),
    RESIDUALS.create_spec("leverage", "Influential homes", build_leverage_plot, disclosure_scope=PER_HOME),
    RESIDUALS.create_spec("outliers", "Outliers", build_outlier_plot, disclosure_scope=PER_HOME),
)
PARETO_TABLE_SPEC = COMPARISON.create_spec(
    "pareto_homes", "Pareto k by home", build_pareto_k_plot, disclosure_scope=PER_HOME
)
