"""The steps from each end use's engineering estimate to its calibrated total, by assumption.

The assumptions' effects add up in logs. The logarithmic mean of the totals before and after them converts
each effect to energy, so that the steps add up and do not depend on their order.
"""

from typing import Any

import numpy as np
import pandas as pd
import scipy
from msgspec.structs import replace

from recs_desktop.core.text_formatting import to_mid_sentence_case
from recs_desktop.estimation.assumption_posterior import get_linearization
from recs_desktop.models.assumption_calibration.model import ModelVI
from recs_desktop.reporting.results.methods import (
    BOUNDS_95,
    build_interval_columns,
    build_total_column,
    compute_national_estimates,
)
from recs_desktop.reporting.results.table_spec import Section, TableContext, TableOption, TableSpec
from recs_desktop.reporting.results.why.common import (
    format_group_label,
    get_assumption_posterior,
    has_model_vi,
    list_family_labels,
)
from recs_desktop.tables.disclosure_scope import FitStatistics, LevelSums
from recs_desktop.tables.table import BarChartSpec, Column, Table, build_energy_column, create_table

MAX_NAMED_STEPS = 8
MIN_NAMED_EFFECT = 0.005
"""In logs. A smaller effect is counted with the other assumptions."""
UNEXPLAINED_LABEL = "Unexplained"
NOTES = (
    "Each step is the posterior mean effect of an assumption, or of a group that the bills cannot tell "
    "apart. A step whose interval includes 0 is only a candidate explanation.",
    f"{UNEXPLAINED_LABEL} is the rest: the discrepancy that no assumption accounts for, and the "
    "reconciliation of each home to its bill.",
)


def _list_steps(context: TableContext, end_use: int) -> list[dict[str, Any]]:
    """Return the rows of one end use. `start` is where a step begins, and is missing for a total."""
    posterior = get_assumption_posterior(context)
    linearization = get_linearization(context.fits[ModelVI.name])
    engineering = compute_national_estimates(context, "engineering")["estimate"].iloc[end_use]
    calibrated = compute_national_estimates(context, ModelVI.name).iloc[end_use]
    log_level = np.log(linearization.levels[end_use])
    log_level += linearization.level_slopes[end_use] @ posterior.deviations.mean(axis=0)
    logarithmic_mean = engineering * scipy.special.exprel(log_level)
    slopes = linearization.factor_slopes[end_use]
    mean_factors = linearization.basis @ (linearization.center + posterior.deviations.mean(axis=0))
    steps = []
    for group in posterior.groups:
        families = [family for family in group if slopes[posterior.list_group_factors([family])].any()]
        factors = posterior.list_group_factors(families)
        if abs(effect := mean_factors[factors] @ slopes[factors]) >= MIN_NAMED_EFFECT:
            draws = posterior.factors[:, factors] @ slopes[factors]
            bounds = logarithmic_mean * np.percentile(draws, [2.5, 97.5])
            steps.append(
                {
                    "component": format_group_label(context, families),
                    "estimate": logarithmic_mean * effect,
                    **dict(zip(BOUNDS_95, bounds, strict=True)),
                    "assumptions": "; ".join(list_family_labels(context, families)) * (len(families) > 1),
                }
            )
    steps = sorted(steps, key=lambda step: -abs(step["estimate"]))[:MAX_NAMED_STEPS]
    explained = logarithmic_mean * log_level
    remainder = explained - sum(step["estimate"] for step in steps)
    steps.append({"component": "Other assumptions, and interactions", "estimate": remainder})
    steps.append(
        {"component": UNEXPLAINED_LABEL, "estimate": calibrated["estimate"] - engineering - explained}
    )
    starts = engineering + np.cumsum([0.0, *(step["estimate"] for step in steps[:-1])])
    return [
        {"component": "Engineering estimate", "estimate": engineering},
        *(step | {"start": start} for step, start in zip(steps, starts, strict=True)),
        {"component": "Calibrated total", **calibrated[["estimate", *BOUNDS_95]]},
    ]


def _get_end_use_choices(context: TableContext) -> dict[str, str]:
    """Return the end uses that some home has, the one with the largest engineering estimate first."""
    dataset = context.dataset
    totals = dataset.design.weights @ dataset.estimates
    order = np.argsort(-totals, kind="stable")
    return {dataset.fuel.keys[index]: dataset.fuel.labels[index] for index in order if totals[index] > 0}


def _build_steps_frame(context: TableContext, keys: list[str]) -> pd.DataFrame:
    fuel = context.dataset.fuel
    rows = [
        {"end_use": fuel.keys[index], "label": fuel.labels[index], "assumptions": ""} | step
        for index in map(fuel.keys.index, keys)
        for step in _list_steps(context, index)
    ]
    return pd.DataFrame(rows)


def _build_columns(estimate: Column, shows_end_use: bool) -> tuple[Column, ...]:
    return (
        Column("end_use", "Key", shown=False),
        Column("label", "End use", shown=shows_end_use),
        Column("component", "Step"),
        estimate,
        *build_interval_columns(estimate),
        replace(estimate, key="start", label="Total before the step", shown=False),
        Column("assumptions", "Assumptions in the group"),
    )


def build_waterfall(context: TableContext) -> Table:
    data = _build_steps_frame(context, [context.selections[END_USE.key]])
    estimate = build_energy_column("estimate", "Energy", context.dataset.fuel.unit, data["estimate"].max())
    name = to_mid_sentence_case(data["label"].iloc[0])
    return create_table(
        f"From the engineering estimate to the calibrated total: {name}",
        data,
        _build_columns(estimate, shows_end_use=False),
        *NOTES,
        figure=BarChartSpec(
            "component", "estimate", context.fuel, BOUNDS_95, muted=(UNEXPLAINED_LABEL,), start="start"
        ),
    )


def build_assumption_effects_table(context: TableContext) -> Table:
    return create_table(
        "From the engineering estimates to the calibrated totals, Model VI",
        _build_steps_frame(context, list(_get_end_use_choices(context))),
        _build_columns(build_total_column(context.dataset, label="Energy"), shows_end_use=True),
        *NOTES,
    )


END_USE = TableOption("end_use", "End use", _get_end_use_choices)
_SCOPE = (LevelSums(method="engineering"), LevelSums(method=ModelVI.name), FitStatistics())

TABLE_SPECS = (
    TableSpec(
        "waterfall",
        "By end use",
        Section.WHY,
        build_waterfall,
        (END_USE,),
        is_applicable=has_model_vi,
        disclosure_scope=_SCOPE,
    ),
    TableSpec(
        "assumption_effects",
        "All end uses",
        Section.WHY,
        build_assumption_effects_table,
        is_applicable=has_model_vi,
        disclosure_scope=_SCOPE,
    ),
)
