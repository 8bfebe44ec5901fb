"""Fixtures that write small simulated surveys to files and read them back."""

import numpy as np
import pandas as pd
import pytest

from recs_desktop.io.reading import read_raw_table
from recs_desktop.preprocessing.building import build_datasets, build_design, prepare_table
from recs_desktop.preprocessing.setup.proposal import propose_schema, resolve_schema
from recs_desktop.reporting.results.column_totals import build_column_totals
from recs_desktop.schema.data_schema import DataSchema


@pytest.fixture
def homes():
    """Forty simulated homes in the generic layout."""
    rng = np.random.default_rng(7)
    home_count = 40
    weights = rng.uniform(1_000, 9_000, home_count).round(2)
    return pd.DataFrame(
        {
            "DOEID": [f"{number:04d}" for number in range(1, home_count + 1)],
            "TYPEHUQ": np.resize([2, 10], home_count),
            "DIVISION": np.resize(["Île Nord", "Île Nord", "São Paulo, Sul", "São Paulo, Sul"], home_count),
            "NWEIGHT": weights,
            "y": rng.integers(4_000, 20_000, home_count).astype(float),
            "x1": rng.uniform(1, 5_000, home_count).round(1),
            "x2": rng.integers(1, 3_000, home_count).astype(float),
            "x3": rng.uniform(100, 900, home_count).round(3),
            "official_x1": rng.uniform(0, 5_000, home_count).round(1),
            **{f"BRRWT{r}": (weights * rng.choice([0.5, 1.5], home_count)).round(3) for r in range(1, 5)},
        }
    )


@pytest.fixture
def write_test_csv(tmp_path):
    """A function that writes text or a frame to a file in `tmp_path`, and returns the path."""

    def write_file(content, name="homes.csv", encoding="utf-8"):
        text = content if isinstance(content, str) else content.to_csv(index=False)
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write_file


@pytest.fixture
def load_test_dataset(write_test_csv):
    """A function that loads the first dataset of a path, frame or CSV text, under `DataSchema` keywords."""

    def load_dataset(data, **fields):
        path = write_test_csv(data) if isinstance(data, pd.DataFrame | str) else data
        raw_table = read_raw_table(path, DataSchema(**fields))
        return build_datasets(raw_table, propose_schema(raw_table, DataSchema(**fields)))[0]

    return load_dataset


@pytest.fixture
def tabulate_totals(write_test_csv):
    """A function that builds the `totals` table of one column of a path, frame or CSV text.

    Further keywords are `DataSchema` fields.
    """

    def build_table(data, column, by=(), per="", **fields):
        raw_table = read_raw_table(
            write_test_csv(data) if isinstance(data, pd.DataFrame | str) else data, DataSchema(**fields)
        )
        schema = resolve_schema(raw_table, DataSchema(**fields))
        raw_table = prepare_table(raw_table, schema)
        return build_column_totals(
            raw_table, build_design(raw_table, schema), [column], [(by,)] if by else [], per
        )

    return build_table
