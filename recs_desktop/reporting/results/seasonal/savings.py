"""Weather-normalised savings: after each home's date of change, or between two years."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from msgspec.structs import replace

from recs_desktop.core.arrays import BoolArray, FloatArray
from recs_desktop.estimation.intervals import summarize_draws
from recs_desktop.estimation.seasonal.savings import (
    MIN_BASELINE_DAYS,
    Savings,
    estimate_savings,
    split_savings_periods,
)
from recs_desktop.reporting.results.methods import build_error_columns
from recs_desktop.reporting.results.seasonal.common import get_seasonal_fit, has_seasonal_fit
from recs_desktop.reporting.results.table_spec import Section, TableContext, TableSpec
from recs_desktop.schema.design import SurveyDesign
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.specification import Reporting
from recs_desktop.tables.disclosure_scope import CountedRows, SubsetSums
from recs_desktop.tables.table import Column, Table, build_energy_column, build_percent_column, create_table

DATED_LABEL = "After their own date of change"
UNDATED_LABEL = "Last year against the time before"


def _summarize_savings(design: SurveyDesign, savings: Savings) -> dict[str, float]:
    """Return one row: the weighted saving, its share, and the measures of ASHRAE Guideline 14."""
    home_indices = savings.home_indices
    weights = design.weights[savings.home_indices]
    saved = savings.expected - savings.actual
    actual = weights @ savings.actual
    expected = savings.expected_draws

    def summarize(prefix: str, draws: FloatArray, variance: FloatArray) -> dict[str, float]:
        estimates = summarize_draws(
            draws[:, None], variance, "both", True, design.count_degrees_of_freedom(home_indices)
        )
        names = {"estimate": "", "se": "_se", "lower_95": "_lower_95", "upper_95": "_upper_95"}
        return {prefix + suffix: float(estimates[key][0]) for key, suffix in names.items()}

    share_variance = design.compute_ratio_variance(saved[:, None], savings.expected[:, None], home_indices)
    billed, predicted = savings.held_out @ weights
    return {
        "homes": len(home_indices),
        "expected": expected.mean(),
        "actual": actual,
        **summarize("saving", expected - actual, design.compute_total_variance(saved[:, None], home_indices)),
        **summarize("share", 1 - actual / expected, share_variance),
        "cv_rmse": float(np.median(savings.cv_rmse)),
        "nmbe": (billed - predicted) / billed if billed else np.nan,
        "fractional_uncertainty": np.linalg.norm(weights * savings.uncertainty) / abs(weights @ saved),
    }


def _build_estimate_columns(estimate: Column) -> tuple[Column, ...]:
    se, *bounds = build_error_columns(estimate, f"{estimate.key}_")
    return estimate, replace(se, shown=False), *bounds


def build_savings_table(context: TableContext) -> Table:
    dataset = context.dataset
    fit = get_seasonal_fit(context)
    periods = split_savings_periods(context.dataset)
    data = pd.DataFrame(
        {
            "comparison": name,
            **_summarize_savings(dataset.design, estimate_savings(fit, home_indices, context.progress)),
        }
        for name, home_indices in ((DATED_LABEL, periods.dated_homes), (UNDATED_LABEL, periods.undated_homes))
        if len(home_indices)
    )
    change_days = periods.before.change_days
    omitted_count = (
        0
        if change_days is None
        else int((np.isfinite(change_days) & (dataset.annual_bills > 0)).sum()) - len(periods.dated_homes)
    )
    energy = build_energy_column("saving", "Saving", dataset.fuel.unit, data["expected"].max() / 10)

    return create_table(
        f"{context.fuel} saved, weather-normalised",
        data,
        (
            Column("comparison", "Comparison"),
            Column("homes", "Homes", 0),
            *_build_estimate_columns(build_percent_column("share", "Saving")),
            *_build_estimate_columns(energy),
            replace(energy, key="expected", label="Expected", shown=False),
            replace(energy, key="actual", label="Billed", shown=False),
            build_percent_column("cv_rmse", "CV(RMSE)"),
            build_percent_column("nmbe", "NMBE"),
            build_percent_column("fractional_uncertainty", "Fractional uncertainty"),
        ),
        "Each home's earlier bills predict what it would have used in the weather of its later ones. The "
        "saving is that less what it was billed, so below 0 is a rise. It holds every change but the "
        "weather's: the homes with no date show what changed anyway.",
        "The last three columns are the measures of ASHRAE Guideline 14. CV(RMSE) is the median home's, on "
        "its earlier bills, or monthly sums of reads. NMBE is on the last three months of those, predicted "
        "from the rest. The fractional savings uncertainty is at 95%, as a share of the saving, and "
        "leaves out sampling.",
        f"{omitted_count:,} homes with a date are left out: they lack {MIN_BASELINE_DAYS} days of bills "
        "before it, or any after."
        if omitted_count
        else "",
    )


def _has_two_periods(context: TableContext) -> bool:
    if not has_seasonal_fit(context):
        return False
    periods = split_savings_periods(context.dataset)
    return len(periods.dated_homes) + len(periods.undated_homes) > 0


def _select_compared(dataset: FuelDataset, reporting: Reporting) -> Iterator[BoolArray]:
    """Yield the masks of the homes of each row, and of both rows."""
    periods = split_savings_periods(dataset)
    home_indices = np.arange(len(dataset.home_statuses))
    dated = np.isin(home_indices, periods.dated_homes)
    others = np.isin(home_indices, periods.undated_homes)
    yield from (dated, others, dated | others)


TABLE_SPECS = (
    TableSpec(
        "savings",
        "Savings",
        Section.SEASONS,
        build_savings_table,
        is_applicable=_has_two_periods,
        disclosure_scope=(
            CountedRows("homes", protect_complement=True),
            SubsetSums(_select_compared, "energy"),
        ),
    ),
)
