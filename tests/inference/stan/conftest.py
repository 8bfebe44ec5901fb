from functools import cache

import pytest

from recs_desktop.datasets.simulated.annual import simulate_survey
from recs_desktop.io.reading import read_raw_table
from recs_desktop.preprocessing.building import build_datasets
from recs_desktop.preprocessing.setup.proposal import propose_schema


def _build_dataset(raw_table):
    return build_datasets(raw_table, propose_schema(raw_table))[0]


@pytest.fixture(scope="session")
def load_real_dataset(shared):
    return cache(lambda name: _build_dataset(read_raw_table(shared / "data" / f"{name}_study.csv.gz")))


@pytest.fixture(scope="session", params=["simulated", "real"])
def small_dataset(request):
    """The Mountain homes of RECS 2015, and a simulated dataset of the same size."""
    if request.param == "real":
        return request.getfixturevalue("load_real_dataset")("recs2015_mountain")
    return _build_dataset(
        simulate_survey(home_count=470, seed=4, end_use_count=8, division_count=1, replicate_count=0)
    )


@pytest.fixture(scope="session")
def simulated_dataset():
    return _build_dataset(simulate_survey(home_count=3000, seed=3))
