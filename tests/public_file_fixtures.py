"""Fixtures for EIA's public microdata files and codebooks."""

import re

import numpy as np
import pandas as pd
import pytest

from recs_desktop.io.reading import read_raw_table
from recs_desktop.schema.raw_table import RawTable

CODEBOOKS = {
    "recs2009": ("recs2009_codebook.xlsx", 2),
    "recs2015": ("recs2015_codebook_publicv4.xlsx", 4),
    "recs2020": ("recs2020_codebook_v7.xlsx", 3),
}
RANGE_PATTERN = re.compile(r"(-?[\d.]+) ?- ?([\d.]+)( \(.*)?")


@pytest.fixture(scope="session")
def recs2015_mountain(shared):
    return read_raw_table(shared / "data" / "recs2015_mountain.csv.gz")


@pytest.fixture(scope="session")
def recs2009(shared):
    return read_raw_table(shared / "data" / "recs2009_public.csv.gz")


def _parse_codes(cell):
    """Return the codes in a codebook's cell, with the bounds and the midpoint of each range."""
    codes = []
    for line in filter(None, map(str.strip, str(cell).splitlines())):
        word = line.split()[0].strip('"')
        if bounds := RANGE_PATTERN.fullmatch(line):
            low = float(bounds[1])
            high = float(bounds[2])
            codes += [low, (low + high) // 2, high]
        else:
            codes.append(float(word) if re.fullmatch(r"-?\d+(\.\d+)?", word) else word)
    return codes


@pytest.fixture(scope="session")
def read_codebook(shared):
    """A function that returns every variable's codes, given a survey's key."""

    def read_codes(key):
        name, column_index = CODEBOOKS[key]
        rows = (
            pd.read_excel(shared / "data" / name, engine="calamine", header=None, dtype=str)
            .fillna("")
            .to_numpy()
        )
        return {
            row[0].strip(): _parse_codes(row[column_index]) for row in rows if re.fullmatch(r"\w+\s*", row[0])
        }

    return read_codes


@pytest.fixture(scope="session")
def simulated_recs2020(read_codebook):
    """Simulated homes that cover the codes of the 2020 codebook, independently for each question."""
    rng = np.random.default_rng(3)
    home_count = 600
    columns = {
        name: pd.Series(rng.permutation(np.resize(np.array(codes, dtype=object), home_count))).infer_objects()
        for name, codes in read_codebook("recs2020").items()
        if codes
    }
    weights = rng.uniform(500, 9000, home_count)
    columns |= {"DOEID": np.arange(home_count), "NWEIGHT": weights}
    columns |= {
        f"NWEIGHT{replicate}": weights * (np.arange(home_count) % 60 != replicate - 1) * 60 / 59
        for replicate in range(1, 61)
    }
    frame = pd.DataFrame(columns)
    mixed = {name: frame[name].astype(str) for name in frame if frame[name].dtype == object}
    return RawTable("synthetic2020.csv", frame.assign(**mixed), simulated=True)
