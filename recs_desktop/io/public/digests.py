"""Verification, by content, that a table holds nothing but rows of one of EIA's public files."""

import hashlib
import zlib
from functools import cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recs_desktop.core.files import get_resource_path
from recs_desktop.io.public.identification import identify_survey_by_columns

DIGEST_FILE = "public_row_digests.npz"
"""In `resources/`: the row digests of each public file, by the survey's key."""
_BLANK_TEXTS = ("", ".", "NA")
_BLANK = np.float32(-np.inf)


def _encode_column(column: pd.Series) -> NDArray[np.float32]:
    """Encode at single precision, so that the file's format and its last digits make no difference."""
    if column.dtype.kind not in "fiub":
        codes, distinct = pd.factorize(column)
        texts = pd.Series([str(value).strip() for value in distinct], dtype=object)
        checksums = [np.nan if text in _BLANK_TEXTS else zlib.crc32(text.encode()) for text in texts]
        numbers = pd.to_numeric(texts, errors="coerce").fillna(pd.Series(checksums, dtype=float))
        column = pd.Series(np.append(numbers, np.nan)[codes])
    with np.errstate(over="ignore"):
        values = column.to_numpy(np.float64, na_value=np.nan).astype(np.float32)
    # Adding 0 turns -0 into 0, which has other bytes.
    return np.where(np.isnan(values), _BLANK, values + np.float32(0))


def compute_row_digests(frame: pd.DataFrame) -> NDArray[np.uint64]:
    """Return a 64-bit BLAKE2 digest of each row's column names and values, whatever the columns' order."""
    names = sorted(frame.columns, key=str.upper)
    key = hashlib.blake2b("\n".join(names).upper().encode()).digest()
    rows = np.ascontiguousarray(np.column_stack([_encode_column(frame[name]) for name in names]), "<f4")
    digests = (hashlib.blake2b(row.tobytes(), digest_size=8, key=key).digest() for row in rows)
    return np.frombuffer(b"".join(digests), "<u8")


@cache
def load_public_digests() -> dict[str, NDArray[np.uint64]]:
    """Return the bundled row digests by survey key."""
    with np.load(get_resource_path("resources") / DIGEST_FILE) as archive:
        return dict(archive)


def is_public_file(frame: pd.DataFrame) -> bool:
    """Return whether every row of `frame` is a row of a public file, with all of its columns and no other."""
    survey = identify_survey_by_columns(frame.columns)
    digests = load_public_digests().get(survey.key) if survey else None
    if digests is None or not 0 < len(frame) <= len(digests):
        return False
    return bool(np.isin(compute_row_digests(frame), digests).all())
