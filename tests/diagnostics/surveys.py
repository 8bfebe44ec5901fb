"""Simulated surveys that Model II describes exactly, to which each test adds one defect."""

import numpy as np
import pandas as pd

from recs_desktop.inference.fit import SamplingSettings
from tests.studies import build_result_table, fit_study

MEANS = np.array([3000.0, 2000.0, 1500.0, 1000.0, 800.0, 1500.0])
CONVERGED_SAMPLING = SamplingSettings(chains=4, draws=500)


def simulate_clean_frame(seed=0, homes=1500, cells=6, noise=500.0, beta=None):
    """`beta` is drawn from its prior unless given. The column `mu` holds each home's true mean bill."""
    rng = np.random.default_rng(seed)
    estimates = MEANS * rng.gamma(3.0, 1 / 3, (homes, len(MEANS))) * (rng.random((homes, len(MEANS))) < 0.7)
    estimates[:, -1] = MEANS[-1] * (2 + rng.gamma(3.0, 1 / 3, homes))
    beta = rng.normal(1, 0.25, len(MEANS)).clip(0.6) if beta is None else np.array(beta)
    cell_index = rng.integers(cells, size=homes)
    mu = estimates @ beta
    errors = noise * rng.uniform(0.8, 1.2, cells)[cell_index] * rng.standard_normal(homes)
    frame = pd.DataFrame({f"x{k + 1}": column for k, column in enumerate(estimates.T)})
    return frame.assign(
        DOEID=np.arange(homes) + 70_001,
        y=mu + errors,
        NWEIGHT=rng.uniform(500, 1500, homes),
        TYPEHUQ=cell_index % 5 + 1,
        DIVISION=cell_index // 5 + 1,
        mu=mu,
    )


def fit_to_convergence(frame, models=("II",), **settings):
    return fit_study(frame, models, CONVERGED_SAMPLING, **settings)


def get_fit(run, model="II"):
    return next(iter(run.calibrations.values())).fits[model]


def build_checklist_steps(run, model="II"):
    return build_result_table(run, "checklist", model=model).data.set_index("step")


def list_flagged_steps(run, model="II"):
    """Exclude the residual end use's step: that end use is large here, so that every bill is positive."""
    return list(
        build_checklist_steps(run, model)
        .drop("Size of the unknown")
        .query("status in ('Needs a look', 'Failed')")
        .index
    )
