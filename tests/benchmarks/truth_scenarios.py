"""Surveys whose true split is known, beyond the simulator's three scenarios."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from recs_desktop.datasets.simulated.annual import draw_error_parameters, draw_gamma_noise, simulate_survey
from recs_desktop.schema.raw_table import RawTable

HOME_COUNT = 5686
POPULATION_HOMES = 200_000

# The published electricity end uses that add up to the bill, the residual end use last.
PUBLISHED = {
    "recs2015_mountain": (
        "SPH COL WTH RFG COK CDR FRZ LGT CW DWH TVREL AHUHEAT AHUCOL EVAPCOL CFAN DHUM HUM MICRO PLPMP "
        "HTBPMP HTBHEAT NEC"
    ),
    "recs2009_public": "SPH COL WTH RFG OTH",
}


def get_numbered_columns(raw_table, prefix):
    return raw_table.frame.filter(regex=rf"^{prefix}\d+$").to_numpy(copy=True)


def build_generic_table(homes, estimates, truth):
    numbered = {
        f"{prefix}{k}": column
        for prefix, values in (("x", estimates), ("true_x", truth))
        for k, column in enumerate(values.T, 1)
    }
    design_columns = {name: homes[name].to_numpy() for name in ("NWEIGHT", "TYPEHUQ", "DIVISION")}
    return RawTable(
        "Simulated survey",
        pd.DataFrame({**design_columns, "y": truth.sum(axis=1), **numbered}),
        simulated=True,
    )


def simulate_correlated(seed):
    """The mixed scenario, with errors that four groups of end uses share and a bias for each cell."""
    raw_table = simulate_survey(seed=seed, replicate_count=0)
    rng = np.random.default_rng([seed, 1])
    estimates = get_numbered_columns(raw_table, "x")
    truth = get_numbered_columns(raw_table, "true_x")
    homes, end_uses = truth.shape
    for values in (estimates, truth):
        values *= rng.lognormal(-(0.25**2) / 2, 0.25, (homes, 4))[:, rng.integers(4, size=end_uses)]
    cells = raw_table.frame.groupby(["TYPEHUQ", "DIVISION"]).ngroup().to_numpy()
    estimates *= (rng.lognormal(0, 0.2, (50, end_uses)) * rng.lognormal(0, 0.15, (50, 1)))[cells]
    return build_generic_table(raw_table.frame, estimates, truth)


@cache
def _read_published_end_uses(path):
    end_uses = [f"KWH{name}" for name in PUBLISHED[path.name.split(".")[0]].split()]
    frame = pd.read_csv(path, usecols=["NWEIGHT", "TYPEHUQ", "DIVISION", *end_uses])
    return frame, end_uses


def simulate_from_published(path, seed):
    """EIA's published end uses as the truth, with the reporting scenario's bias and noise as estimates."""
    frame, end_uses = _read_published_end_uses(path)
    rng = np.random.default_rng(seed)
    frame = frame.sample(min(HOME_COUNT, len(frame)), random_state=rng)
    truth = frame[end_uses].to_numpy().clip(0)
    bias, cvs = draw_error_parameters(rng, len(end_uses))
    noise = np.column_stack([draw_gamma_noise(rng, cv, len(truth)) for cv in cvs])
    return build_generic_table(frame, truth * noise / bias, truth)


def sample_population(scenario, population_seed, seed):
    """A random sample with Fay replicate weights, and the true totals of the population behind it."""
    population = simulate_survey(POPULATION_HOMES, scenario, population_seed, replicate_count=0)
    totals = population.frame["NWEIGHT"].to_numpy() @ get_numbered_columns(population, "true_x")
    sample = population.frame.sample(HOME_COUNT, random_state=seed).reset_index(drop=True)
    sample["NWEIGHT"] *= POPULATION_HOMES / HOME_COUNT
    design = simulate_survey(HOME_COUNT, seed=seed).frame.reset_index(drop=True)
    replicates = design.filter(like="BRRWT").mul(sample["NWEIGHT"] / design["NWEIGHT"], axis=0)
    return replace(population, frame=pd.concat([sample, replicates], axis=1)), totals
