"""The estimated error of each engineering model, and which model to improve first."""

import numpy as np
import pandas as pd
from msgspec.structs import replace

from recs_desktop.core.arrays import FloatArray, iter_chunks, sample_indices
from recs_desktop.estimation.home_selection import find_fuel_users
from recs_desktop.estimation.split_uncertainty import SPLIT_DRAWS, compute_split_terms
from recs_desktop.inference.fit import Fit
from recs_desktop.reporting.results.table_spec import MODEL, Section, TableContext, TableOption, TableSpec
from recs_desktop.schema.quantities import format_text
from recs_desktop.tables.disclosure_scope import FitStatistics, LevelSums
from recs_desktop.tables.quotation import Quotation
from recs_desktop.tables.table import Column, IntervalPlotSpec, Table, build_percent_column, create_table

MAX_SAMPLED_HOMES = 20_000
ADVISED_END_USE_COUNT = 3
# In the order of `compute_squared_errors`.
ERROR_COMPONENTS = ("Bias: rescale it", "Noise: check its inputs", "Spread: find what it leaves out")


def compute_squared_errors(context: TableContext) -> FloatArray:
    """Return (components, end uses): the weighted mean over homes of each component of the squared error.

    The components are the bias of the estimate, its noise, and the variance of true use around the calibrated
    value.
    """
    fit = context.fit
    dataset = context.dataset
    home_indices = sample_indices(find_fuel_users(dataset), MAX_SAMPLED_HOMES)
    draws = fit.thin_draws(SPLIT_DRAWS)
    sums = np.zeros((len(ERROR_COMPONENTS), dataset.estimates.shape[1]))
    for chunk in iter_chunks(len(home_indices), draws["beta"].size):
        context.progress.report("Engineering models", chunk.start / len(home_indices))
        chunk_homes = home_indices[chunk]
        estimates = dataset.estimates[chunk_homes]
        weights = dataset.design.weights[chunk_homes]
        sums[0] += weights @ estimates**2 * (fit.pooled_draws["beta"].mean(axis=0) - 1) ** 2
        noise = draws["beta"][:, None, :] * estimates - fit.model.compute_calibrated(draws, chunk_homes)
        sums[1] += weights @ noise.mean(axis=0) ** 2
        if terms := compute_split_terms(fit, "none", chunk_homes):
            sums[2] += weights @ terms.independent_variances.mean(axis=0)
    return sums / dataset.design.weights[home_indices].sum()


def _describe_bias(beta: FloatArray) -> str:
    lower, median, upper = np.percentile(beta, [2.5, 50, 97.5])
    if lower <= 1 <= upper:
        return "No clear bias"
    return f"True use is about {abs(median - 1):.0%} {'higher' if median > 1 else 'lower'}"


def build_reliability_table(context: TableContext) -> Table:
    fit = context.fit
    fuel = context.dataset.fuel
    errors = compute_squared_errors(context)
    reliability = np.percentile(fit.pooled_draws["reliability"], [2.5, 97.5], axis=0)
    data = pd.DataFrame(
        {
            "end_use": fuel.keys,
            "label": fuel.labels,
            "error_share": errors.sum(axis=0) / errors.sum(),
            "fault": np.take(ERROR_COMPONENTS, errors.argmax(axis=0)),
            "bias": [_describe_bias(draws) for draws in fit.pooled_draws["beta"].T],
            **{name: fit.pooled_draws[name].mean(axis=0) for name in ("beta", "reliability", "spread")},
            "reliability_lower": reliability[0],
            "reliability_upper": reliability[1],
        }
    )
    data = data[context.dataset.estimates.any(axis=0)].sort_values("error_share", ascending=False)
    priorities = [
        f"{row.label} ({row.error_share:.0%})" for row in data.head(ADVISED_END_USE_COUNT).itertuples()
    ]
    meanings = {
        group.name: format_text(group.description, context.unit_system)
        for group in fit.model.parameter_groups
    }
    advice = Quotation(
        f"Improve first, by their share of the homes' squared errors: {', then '.join(priorities)}.",
        tuple(data["label"].head(ADVISED_END_USE_COUNT)),
    )
    return create_table(
        f"Which engineering model to improve first, {fit.model.title}",
        data,
        (
            Column("end_use", "Key", shown=False),
            Column("label", "End use"),
            build_percent_column("error_share", "Share of error"),
            Column("fault", "Main error component"),
            Column("bias", "Bias"),
            Column("beta", "β", 2),
            build_percent_column("spread", "CV", 0),
            build_percent_column("reliability", "Reliability", 0),
            replace(build_percent_column("reliability_lower", "95% from", 0), role="lower"),
            replace(build_percent_column("reliability_upper", "95% to", 0), role="upper"),
        ),
        advice.text,
        f"Reliability: {meanings['reliability']}",
        f"Coefficient of variation (CV): {meanings['spread']} "
        "Behaviour that no survey records is part of it.",
        "The bills say little of a small end use, so its figures stay near the prior and the others'. "
        "End uses that no home has are left out.",
        figure=IntervalPlotSpec("label", "error_share", "Share of the homes' squared errors"),
        quotations=[advice],
    )


def _has_error_parameters(fit: Fit) -> bool:
    return {"reliability", "spread"} <= fit.draws.keys()


def get_error_model_choices(context: TableContext) -> dict[str, str]:
    """Return the models that estimate each end use's reliability and dispersion, the primary model first."""
    fits = sorted(context.fits.items(), key=lambda pair: pair[0] != context.primary_model)
    return {name: fit.model.title for name, fit in fits if _has_error_parameters(fit)}


ERROR_MODEL = TableOption(MODEL.key, MODEL.label, get_error_model_choices, export_count=None)

TABLE_SPECS: tuple[TableSpec, ...] = (
    TableSpec(
        "reliability",
        "What to improve first",
        Section.INTERVALS,
        build_reliability_table,
        (ERROR_MODEL,),
        is_applicable=lambda context: bool(get_error_model_choices(context)),
        disclosure_scope=(FitStatistics(), LevelSums(columns=("error_share",))),
    ),
)
