"""Test helpers that build datasets, runs and result tables from a data frame."""

from unittest.mock import patch

import pandas as pd

from recs_desktop import study
from recs_desktop.datasets.simulated.annual import simulate_survey
from recs_desktop.inference.convergence import ConvergenceStatus
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.preprocessing.building import build_datasets
from recs_desktop.preprocessing.setup.proposal import propose_schema
from recs_desktop.reporting.registry import TABLE_REGISTRY, get_rated_table
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.specification import Specification

FAST_SAMPLING = SamplingSettings(chains=2, draws=200)


def simulate_small_frame(home_count=300, seed=1, end_use_count=5, replicate_count=8):
    return simulate_survey(
        home_count, seed=seed, end_use_count=end_use_count, division_count=2, replicate_count=replicate_count
    ).frame.copy()


def build_test_datasets(frame, schema=None):
    raw_table = RawTable("test.csv", frame.set_axis(pd.RangeIndex(2, len(frame) + 2)))
    return build_datasets(raw_table, propose_schema(raw_table, schema or DataSchema()))


def run_unchecked_study(datasets, specification):
    """Run a study that records every fit as converged, so that tests can use short chains."""
    status = ConvergenceStatus(True, "Convergence was not checked.")
    with patch.object(study, "check_convergence", lambda fit, progress: status):
        return study.run_study(datasets, specification)


def fit_study(frame, models=("II",), sampling=FAST_SAMPLING, schema=None, **settings):
    specification = Specification(models=models, sampling=sampling, **settings)
    return run_unchecked_study(build_test_datasets(frame, schema), specification)


def build_result_table(run, key, fuel=None, **selections):
    return get_rated_table(
        TABLE_REGISTRY[key], TableContext(run, fuel or next(iter(run.provenance.fuels)), selections)
    )
