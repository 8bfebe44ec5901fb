"""The table of each assumption's prior and posterior."""

import numpy as np
import pandas as pd

from recs_desktop.reporting.results.table_spec import Section, TableContext, TableSpec
from recs_desktop.reporting.results.why.common import (
    format_group_label,
    format_label,
    get_assumption_posterior,
    has_model_vi,
)
from recs_desktop.tables.conversion import convert_rows
from recs_desktop.tables.disclosure_scope import FIT_STATISTICS
from recs_desktop.tables.table import Column, Table, build_percent_column, create_table

COLUMNS = (
    Column("key", "Key", shown=False),
    Column("label", "Assumption"),
    Column("unit", "Unit"),
    Column("default", "Default", 3),
    Column("mean", "Calibrated", 3),
    Column("sd", "Sd", 3, minor=True),
    Column("lower_95", "95% from", 3, minor=True, role="lower"),
    Column("upper_95", "95% to", 3, minor=True, role="upper"),
    build_percent_column("contraction", "Contraction", 0),
    Column("prior_sd", "Prior sd", 3),
    Column("shift", "Shift, in prior sds", 1),
    Column("group", "Cannot be told apart from"),
)


def build_calibrated_assumptions_table(context: TableContext) -> Table:
    posterior = get_assumption_posterior(context)
    space = posterior.space
    group_labels = [""] * len(space.priors)
    for families in (group for group in posterior.groups if len(group) > 1):
        label = format_group_label(context, families)
        for index in (index for family in families for index in space.family_members[family]):
            group_labels[index] = label
    prior_values = space.compute_values(posterior.prior_factors)
    lower, upper = np.percentile(posterior.values, [2.5, 97.5], axis=0)
    data = pd.DataFrame(
        {
            "key": space.keys,
            "label": [format_label(context, prior.label) for prior in space.priors],
            "unit": [prior.unit for prior in space.priors],
            "default": space.defaults,
            "mean": posterior.values.mean(axis=0),
            "sd": posterior.values.std(axis=0),
            "lower_95": lower,
            "upper_95": upper,
            "prior_mean": prior_values.mean(axis=0),
            "prior_sd": prior_values.std(axis=0),
            "group": group_labels,
            "logit_sd": (posterior.factors @ space.loadings).std(axis=0),
            "prior_logit_sd": (posterior.prior_factors @ space.loadings).std(axis=0),
        }
    )[[prior.sd > 0 for prior in space.priors]]
    data["contraction"] = 1 - data["logit_sd"] / data["prior_logit_sd"]
    data["shift"] = (data["mean"] - data["prior_mean"]) / data["prior_sd"]
    data = data.sort_values("shift", key=lambda shifts: -shifts.abs(), kind="stable")
    return create_table(
        "Calibrated assumptions, Model VI",
        convert_rows(
            data, context.unit_system, ["default", "mean", "lower_95", "upper_95"], ["sd", "prior_sd"]
        ),
        COLUMNS,
        f"A sensitivity analysis selected {posterior.is_calibrated.sum()} of these {len(data)} assumptions, "
        "which were learned from all fuels together. The others keep their priors. Those that moved most "
        "come first, and fixed ones are left out.",
        "Contraction is the fall in sd from prior to posterior, in log odds between the physical bounds.",
        "The bills determine what a group of assumptions does together, and say little about one of them. "
        "An assumption can also absorb habits that the engineering model lacks.",
    )


def _is_first_calibrated_fuel(context: TableContext) -> bool:
    """The table is the same for every fuel, so only one has it."""
    fuels = (fuel for fuel in context.run.calibrations if has_model_vi(TableContext(context.run, fuel)))
    return next(fuels, "") == context.fuel


TABLE_SPECS = (
    TableSpec(
        "calibrated_assumptions",
        "Calibrated assumptions",
        Section.WHY,
        build_calibrated_assumptions_table,
        is_applicable=_is_first_calibrated_fuel,
        disclosure_scope=FIT_STATISTICS,
    ),
)
