"""The error of Model VI's emulator against the real simulator: a table, and a step of the checklist."""

import numpy as np
import pandas as pd

from recs_desktop.estimation.assumption_posterior import get_linearization
from recs_desktop.models.assumption_calibration.model import ModelVI
from recs_desktop.reporting.checks.check_result import CheckResult, CheckStatus
from recs_desktop.reporting.results.methods import END_USE_COLUMNS, TOTAL_LABEL
from recs_desktop.reporting.results.table_spec import Section, TableContext, TableSpec
from recs_desktop.reporting.results.why.common import has_model_vi
from recs_desktop.schema.linearization import DEVIATION_GROUP
from recs_desktop.tables.disclosure_scope import FIT_STATISTICS
from recs_desktop.tables.table import Table, build_percent_column, create_table

MAX_HOME_ERROR = 0.15
"""About half of a bill's own relative error."""
MAX_MODE_DISTANCE = 1.5
"""In posterior sds, between the sampled mean and the mode by which the other fuels represent this one."""


def build_emulator_error_table(context: TableContext) -> Table:
    fuel = context.dataset.fuel
    home_errors, total_errors = get_linearization(context.fits[ModelVI.name]).errors
    data = pd.DataFrame(
        {
            "end_use": [*fuel.keys, "+".join(fuel.keys)],
            "label": [*fuel.labels, TOTAL_LABEL],
            "home_error": home_errors,
            "total_error": total_errors,
        }
    )
    return create_table(
        "Error of the emulator against the engineering model",
        data.dropna(),
        (
            *END_USE_COLUMNS,
            build_percent_column("home_error", "Error of one home's estimate"),
            build_percent_column("total_error", "Error of the total"),
        ),
        "Each is a relative root mean square error, at assumptions drawn from their posterior and not used "
        "to build the emulator. The error of each total is added to the prior of its discrepancy.",
    )


def check_emulator(context: TableContext) -> CheckResult:
    linearization = get_linearization(context.fit)
    home_error, total_error = linearization.errors[:, -1]
    finding = (
        f"The emulator is off by {home_error:.1%} for a home's summed estimates, and by {total_error:.1%} "
        "for their total."
    )
    draws = context.fit.pooled_draws[DEVIATION_GROUP]
    distance = np.abs((draws.mean(axis=0) - linearization.mode) / draws.std(axis=0)).max()
    if distance > MAX_MODE_DISTANCE:
        finding += (
            f" The assumptions' mean is {distance:.1f} sds from their mode, so their posterior is skewed."
        )
    elif home_error <= MAX_HOME_ERROR:
        return CheckResult(CheckStatus.PASSED, finding, "emulator_error")
    advice = "Narrow the widest priors of the assumptions, under Priors, Engineering."
    return CheckResult(CheckStatus.WARNING, finding, "emulator_error", advice)


TABLE_SPECS = (
    TableSpec(
        "emulator_error",
        "Emulator error",
        Section.WHY,
        build_emulator_error_table,
        is_applicable=lambda context: has_model_vi(context) and not context.run.provenance.applied_from,
        disclosure_scope=FIT_STATISTICS,
    ),
)
