"""Tables that need no fit: the prior predictive check and the identifiability of the end uses."""

import numpy as np
import pandas as pd

from recs_desktop.diagnostics.predictive.kernel_density import build_density_grid, estimate_home_density
from recs_desktop.diagnostics.prior.identifiability import COLLINEAR_VIF, SINGULAR_VIF, analyze_collinearity
from recs_desktop.diagnostics.prior.prior_predictive import simulate_prior_bills
from recs_desktop.models.model import Model
from recs_desktop.reporting.checks.common import PRIORS, build_end_use_frame
from recs_desktop.reporting.results.methods import END_USE_COLUMNS
from recs_desktop.schema.data_schema import UnitSystem
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.schema.quantities import get_display_unit
from recs_desktop.tables.disclosure_scope import FIT_STATISTICS, HomeDistribution
from recs_desktop.tables.table import (
    Column,
    LinePlotSpec,
    Table,
    build_density_column,
    build_energy_column,
    create_table,
)

PLOTTED_SURVEY_COUNT = 20
SIMULATED_LABEL = "Simulated from the priors"


def build_prior_predictive_plot(model: Model, system: UnitSystem) -> Table:
    bills = simulate_prior_bills(model)
    dataset = model.dataset
    lines = np.vstack([bills.simulated[:PLOTTED_SURVEY_COUNT], bills.observed])
    ranges = [np.quantile(values, [0.01, 0.99]) for values in (lines[:-1], bills.observed)]
    grid = build_density_grid(np.concatenate(ranges), 0.0)
    data = pd.DataFrame(
        {
            "series": np.repeat([*[SIMULATED_LABEL] * PLOTTED_SURVEY_COUNT, "Billed"], len(grid)),
            "line": np.repeat(np.arange(1, len(lines) + 1), len(grid)),
            "bill": np.tile(grid, len(lines)),
            "density": np.concatenate([estimate_home_density(values, grid) for values in lines]),
        }
    )
    unit = dataset.fuel.unit
    return create_table(
        f"Prior predictive distribution of the bills, {model.title}",
        data,
        (
            Column("series", "Series"),
            Column("line", "Line", 0),
            build_energy_column("bill", "One home's bill", unit, float(grid[-1])),
            build_density_column(grid, unit),
        ),
        describe_prior_mean_bill(model, system),
        f"{bills.negative_share:.1%} of the simulated bills are negative."
        if bills.negative_share > 0
        else "",
        f"From a random sample of {len(bills.observed):,} homes."
        if len(bills.observed) < len(dataset.fitted_homes)
        else "",
        figure=LinePlotSpec("bill", "density", "series", "line", muted=(SIMULATED_LABEL,)),
    )


def describe_prior_mean_bill(model: Model, system: UnitSystem) -> str:
    bills = simulate_prior_bills(model)
    unit = get_display_unit(model.dataset.fuel.unit, system)
    lower, upper, observed = (
        f"{float(f'{unit.convert(value):.3g}'):,.10g}"
        for value in (*bills.mean_interval, bills.observed.mean())
    )
    interval = f"{lower} to {upper} {unit.symbol} (95%)"
    return f"The priors expect a mean bill of {interval}, and the data has {observed}."


def build_identifiability_table(dataset: FuelDataset) -> Table:
    analysis = analyze_collinearity(dataset)
    labels = dataset.fuel.labels
    data = {
        "homes": analysis.owner_counts,
        "inflation": np.where(
            analysis.variance_inflation > SINGULAR_VIF, np.nan, analysis.variance_inflation
        ),
        "standing": [str(status) for status in analysis.statuses],
        "partners": ["; ".join(labels[k] for k in indices) for indices in analysis.collinear_indices],
    }
    return create_table(
        "Identifiability of the end uses",
        build_end_use_frame(dataset, **data),
        (
            *END_USE_COLUMNS,
            Column("homes", "Homes that have it", 0),
            Column("inflation", "Variance inflation", 1),
            Column("standing", "Finding"),
            Column("partners", "Collinear with"),
        ),
        "Variance inflation is how many times the other end uses multiply the variance of this one's β. "
        f"From {COLLINEAR_VIF:g} it is called nearly collinear; it is blank where it has no bound.",
        "The priors alone determine the β of an absent end use, and the split between proportional ones.",
    )


TABLE_SPECS = (
    PRIORS.create_spec(
        "prior_predictive",
        "Bills the priors expect",
        lambda context: build_prior_predictive_plot(context.fit.model, context.unit_system),
        disclosure_scope=(*FIT_STATISTICS, HomeDistribution()),
    ),
    PRIORS.create_spec(
        "identifiability",
        "End uses that look alike",
        lambda context: build_identifiability_table(context.dataset),
        (),
        disclosure_scope=FIT_STATISTICS,
    ),
)
