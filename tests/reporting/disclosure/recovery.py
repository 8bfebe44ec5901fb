"""Ways to recover household values from an export, implemented independently of the product."""

import io
import re
import zipfile
from itertools import combinations

import numpy as np
import pyarrow.parquet as pq
import scipy.linalg


def find_exposed_homes(sums, home_of_unknown):
    """Return the first one or two homes that a linear combination of `sums` isolates, or None.

    `sums` is (sums, unknowns). Such a combination exists exactly when those homes' rows of the null space of
    `sums` are linearly dependent.
    """
    null_space = scipy.linalg.null_space(np.asarray(sums, float))
    rows = {home: null_space[home_of_unknown == home] for home in np.unique(home_of_unknown)}
    for pair in combinations(rows, 2) if len(rows) > 1 else [tuple(rows)]:
        pair_rows = np.vstack([rows[home] for home in pair])
        if not pair_rows.size or np.linalg.eigvalsh(pair_rows @ pair_rows.T)[0] < 1e-10:
            return pair
    return None


def _iter_texts(name, content):
    if name.endswith((".xlsx", ".recs")):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for member in archive.namelist():
                yield from _iter_texts(member, archive.read(member))
    elif name.endswith(".parquet"):
        yield str(pq.read_table(io.BytesIO(content)).to_pydict())
    elif name.endswith((".csv", ".json", ".xml", ".html")):
        yield re.sub(r"base64,[^\"]*", "", content.decode())


def extract_numbers(directory):
    """Return every decimal number of five or more digits in the files under `directory`, sorted."""
    files = (path for path in directory.rglob("*") if path.is_file())
    text = " ".join(text for path in files for text in _iter_texts(path.name, path.read_bytes()))
    matches = re.findall(r"(?<![\w.])\d+\.\d+(?:[eE][-+]?\d{1,2})?(?!\w)", text)
    return np.unique(np.array([match for match in matches if len(match) > 5], float))


def contains_value(numbers, value):
    """Whether `numbers` has `value`, unscaled or in thousands, millions or billions."""
    return any(np.isclose(numbers, value / 1000**power, rtol=1e-11, atol=0).any() for power in range(4))


def is_derivable_from_pair(numbers, value):
    """Whether `value` is the difference or the quotient of two of `numbers`."""
    numbers = numbers[numbers > 0]
    for targets in (numbers[numbers < 1e3 * value] + value, numbers * value):
        indices = np.searchsorted(numbers, targets * (1 - 1e-13)).clip(max=len(numbers) - 1)
        if (np.abs(numbers[indices] / targets - 1) < 1e-13).any():
            return True
    return False
