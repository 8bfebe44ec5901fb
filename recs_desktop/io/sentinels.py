"""Detection, from a column's distribution, of missing-value sentinels such as 9999 or −999."""

import numpy as np
import pandas as pd
import scipy

from recs_desktop.core.arrays import BoolArray, FloatArray

_DIGIT_COUNTS = range(4, 11)
NINES = np.array([999.0, *(10.0**digits - 1 for digits in _DIGIT_COUNTS)])
COMMON_SENTINELS = np.concatenate([NINES, -NINES, [-99.0]])
RARE_SENTINELS = np.array(
    [
        *(
            sign * round(nines + fraction, 2)
            for nines in NINES
            for fraction in (0.9, 0.99)
            for sign in (1, -1)
        ),
        *(sign * (nines - offset) for nines in NINES for offset in (1, 2, 3) for sign in (1, -1)),
        *(sign * nines / 9 * digit for nines in NINES[1:] for digit in (7, 8) for sign in (1, -1)),
        *(-98.0, -97.0, -88.0, -77.0, -99.9, -9.0, -8.0, -7.0, -2.0, -1.0),
    ]
)
SENTINELS = np.unique(np.concatenate([COMMON_SENTINELS, RARE_SENTINELS]))
MAX_P_COMMON = 5e-5
MAX_P_RARE = 2e-6
"""P-value thresholds for a value's count, under a Poisson distribution at its neighbors' density."""
MIN_OUTLIER_RATIO = 1.5
"""A single sentinel of four or more digits must be this many times as large as every other value."""


def is_sentinel_candidate(values: FloatArray) -> BoolArray:
    return pd.Index(SENTINELS).get_indexer(pd.Index(values, float)) >= 0


def _is_spike(sentinel: float, occurrence_count: int, other_values: FloatArray) -> bool:
    """Return whether `occurrence_count` is too high, given the `other_values` near `sentinel`."""
    step = 1.0 if sentinel.is_integer() else 0.01 if round(sentinel, 1) != sentinel else 0.1
    half_width = max(0.2 * abs(sentinel), 50)
    # A small negative value is compared with negative values only: zeros are common for another reason.
    neighbors = other_values[(np.abs(other_values - sentinel) <= half_width) & (other_values * sentinel > 0)]
    neighbors = neighbors[np.abs(neighbors / step - np.rint(neighbors / step)) < 1e-4]
    slot_count = (half_width + min(half_width, abs(sentinel))) / step
    # Weights and rules of thumb repeat by design. Each neighbor that repeats as often raises the odds.
    neighbor_counts = np.unique(neighbors, return_counts=True)[1]
    if (
        np.sum(neighbor_counts >= max(occurrence_count / 2, min(occurrence_count, 3))) > slot_count / 1000
        and occurrence_count < 10 * neighbor_counts.max()
    ):
        return False
    p_value = scipy.special.pdtrc(occurrence_count - 1, (len(neighbors) + 0.1) / slot_count)
    return bool(p_value < (MAX_P_COMMON if sentinel in COMMON_SENTINELS else MAX_P_RARE))


def find_sentinels(values: FloatArray) -> list[float]:
    """Return the sentinels that occur in `values` too often, or too far out, to be real amounts."""
    is_candidate = is_sentinel_candidate(values)
    if not is_candidate.any():
        return []
    other_values = values[~is_candidate & np.isfinite(values)]
    sentinels = []
    for candidate, occurrence_count in zip(*np.unique(values[is_candidate], return_counts=True), strict=True):
        sentinel = float(candidate)
        extreme = (other_values * np.sign(sentinel)).max(initial=0)
        is_long = abs(sentinel) > 1000 or sentinel in (-999, -99)
        is_outlier = is_long and abs(sentinel) > MIN_OUTLIER_RATIO * extreme
        # Two real values of three digits, such as costs of 999, can coincide.
        min_count = 3 if 0 < sentinel < 1000 else 2
        if is_outlier or (
            occurrence_count >= min_count and _is_spike(sentinel, int(occurrence_count), other_values)
        ):
            sentinels.append(sentinel)
    return sentinels
