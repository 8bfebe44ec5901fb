"""Checks on replicate weights: that the set is complete, and whether they are weights or multipliers."""

import re
from collections.abc import Sequence

import numpy as np
import scipy

from recs_desktop.core.arrays import FloatArray
from recs_desktop.core.errors import UserError
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.raw_table import RawTable

MAX_WEIGHT_SUM_RATIO = 2.0
"""On average, replicates represent the same population as the weights. The margin allows for small sets."""
BALANCE_SAMPLE_SIZE = 500
MIN_PATTERN_COUNT = 6
"""With fewer distinct half-sample patterns, a balanced and an unbalanced set cannot be told apart."""
INCOMPLETE_SET_ADVICE = (
    "An incomplete set gives a wrong standard error. Use the full set, or no replicate weights, which gives "
    "the approximate formula."
)


def validate_replicate_numbering(raw_table: RawTable, names: Sequence[str]) -> None:
    """Raise UserError if the numbers in `names` have a gap, or the file has the next column in the series."""
    matches = [match for name in names if (match := re.fullmatch(r"(.*?)(\d{1,4})", name))]
    if not matches or len(matches) < len(names) or len({match[1].casefold() for match in matches}) > 1:
        return
    prefix = matches[0][1]
    numbers = {int(match[2]) for match in matches}
    # Some files number their replicates from 101 or 1001.
    first_number = min(numbers) // 100 * 100 + 1
    digit_count = min(len(match[2]) for match in matches)
    missing_numbers = sorted(set(range(first_number, max(numbers))) - numbers)
    if raw_table.find_column(f"{prefix}{max(numbers) + 1:0{digit_count}}"):
        missing_numbers.append(max(numbers) + 1)
    if missing_numbers:
        suffix = f" and {len(missing_numbers) - 1:,} more" if missing_numbers[1:] else ""
        raise UserError(
            f"{raw_table.name}: the replicate weights lack {prefix}{missing_numbers[0]:0{digit_count}}"
            f"{suffix}. {INCOMPLETE_SET_ADVICE}"
        )


def validate_jackknife_coverage(
    raw_table: RawTable, weights: FloatArray, replicates: Sequence[FloatArray]
) -> None:
    """Raise UserError if a jackknife lacks replicates.

    A complete jackknife drops every home once, except homes sampled with certainty, whose weights are
    constant.
    """
    is_positive = weights > 0
    drop_counts = np.zeros(len(weights), dtype=np.intp)
    for replicate in replicates:
        drop_counts += is_positive & (replicate == 0)
    is_never_dropped = is_positive & (drop_counts == 0)
    replicate_count = len(replicates)
    if drop_counts.max() == 1 and is_never_dropped.sum() > 0.5 * is_positive.sum() / replicate_count:
        mean_multipliers = sum(replicate[is_never_dropped] for replicate in replicates) / (
            replicate_count * weights[is_never_dropped]
        )
        if np.median(mean_multipliers) > 1 + 0.25 / replicate_count:
            raise UserError(
                f"{raw_table.name}: none of the {replicate_count} jackknife replicates drops "
                f"{is_never_dropped.sum():,} of the homes, so some replicates are absent. "
                f"{INCOMPLETE_SET_ADVICE}"
            )


def validate_brr_balance(raw_table: RawTable, weights: FloatArray, replicates: Sequence[FloatArray]) -> None:
    """Raise UserError if the half-samples show that a BRR set lacks replicates.

    In a complete set, the half-samples of any two strata are orthogonal: they agree in half the replicates.
    With R of a set of R₀, the inner products of their signs have a mean square of about R (1 − R / R₀).
    Half-samples drawn at random, which need no complete set, have a mean square of R.
    """
    home_indices = np.flatnonzero(weights > 0)[:: len(weights) // BALANCE_SAMPLE_SIZE + 1]
    deviations = (
        np.column_stack([replicate[home_indices] for replicate in replicates]) / weights[home_indices, None]
        - 1
    )
    signs = np.sign(deviations[(np.abs(deviations) > 0.1).all(axis=1)])
    patterns = np.unique(signs * signs[:, :1], axis=0)
    if len(patterns) < MIN_PATTERN_COUNT:
        return
    products = (patterns @ patterns.T)[np.triu_indices(len(patterns), 1)]
    imbalance = np.mean(products**2) / len(replicates)
    # A sign or two that reweighting has flipped leave most products 0, and the rest small.
    is_unbalanced = np.mean(products != 0) > 0.5 or imbalance > 0.05
    min_random_imbalance = scipy.special.chdtri(len(products), 1 - 1e-4) / len(products)
    if is_unbalanced and imbalance < min(min_random_imbalance, 0.6):
        raise UserError(
            f"{raw_table.name}: the {len(replicates)} replicates are not balanced, as a complete BRR set is, "
            f"so some are absent. {INCOMPLETE_SET_ADVICE}"
        )


def are_multipliers(
    raw_table: RawTable, schema: DataSchema, weights: FloatArray, replicates: Sequence[FloatArray]
) -> bool:
    """Return whether `replicates` multiply the weights. Raises UserError if they are not weights either.

    A home's replicates average about its weight if they are weights, and about 1 if they are multipliers.
    """
    if schema.replicates_are:
        return schema.replicates_are == "multipliers"
    replicate_means = sum(replicates, np.zeros(len(weights))) / len(replicates)
    is_multiplier = bool(
        np.abs(replicate_means * weights - weights).sum() < np.abs(replicate_means - weights).sum()
    )
    ratio = (replicate_means @ weights if is_multiplier else replicate_means.sum()) / weights.sum()
    if not 1 / MAX_WEIGHT_SUM_RATIO <= ratio <= MAX_WEIGHT_SUM_RATIO:
        raise UserError(
            f"{raw_table.name}: the replicates are neither weights like {schema.weight} nor multipliers of "
            f"it: they add up to {replicate_means.sum() / weights.sum():.3g} times as much. "
            "Check that they belong to it."
        )
    return is_multiplier
