"""Detecting a level, such as a region or a utility, whose bills or estimates are in another unit."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray
from recs_desktop.core.text_formatting import join_with_and
from recs_desktop.engineering.questionnaire.input_columns import INPUT_PREFIX
from recs_desktop.io.levels import (
    MIN_HOMES_PER_LEVEL,
    compute_max_level_count,
    encode_categories,
    get_code_labels,
)
from recs_desktop.schema.data_schema import Correction
from recs_desktop.validation.ratio_statistics import (
    RatioStatistics,
    compute_robust_sd,
    draw_subsample,
)
from recs_desktop.validation.schema_checks import list_required_columns
from recs_desktop.validation.suspected_errors import (
    DEFAULT_END_USE_SHARE,
    SuspectedError,
    format_ratio,
    infer_unit_error,
    list_rescaling_actions,
)

REGION_NAME_PATTERN = re.compile(
    "region|division|state|province|county|district|territor|utility|supplier|provider|company|zone|domain"
    "|city|town|municip|country|climate|station|batch|wave|(?<![a-z])(area|site|source)(?![a-z])",
    re.IGNORECASE,
)
MAX_OTHER_COLUMNS = 100
"""In a file with more, only the cells and the columns that are named like regions are searched."""
MAX_LEVEL_SAMPLE_SIZE = 60_000
MIN_LOG_RATIO_SD = 0.2
MIN_REGION_SHIFT, MIN_OTHER_SHIFT, CONCLUSIVE_SHIFT = np.log([2.3, 2.7, 8.0])
"""Thresholds on the shift in log(bill / sum of estimates).

A column that is not a region can mark real differences, such as vacant homes, so it needs a larger shift.
"""
MIN_END_USE_SHIFT = np.log(20.0)
"""Climate alone can make one end use ten times as large in one region as in another."""
MIN_SHIFT_Z = 5.0
MIN_HOMES_FOR_ESTIMATE_ERROR = 6
"""The level size needed to attribute a shift to the estimates."""
MIN_HOMES_FOR_RATIO_ALONE = 30
"""The level size needed to report a shift from the ratio alone."""


@dataclass(frozen=True)
class _ShiftedLevel:
    column: str
    code: str
    is_member: BoolArray
    """A mask over the homes that are searched."""
    shift: float
    """The level's median log ratio of bills to estimates, minus that of the reference homes."""


def _find_candidate_columns(statistics: RatioStatistics) -> dict[str, bool]:
    """Return the columns to search, each with whether it is a region or similar."""
    raw_table = statistics.dataset.raw_table
    schema = statistics.schema
    assigned = {*map(raw_table.find_column, list_required_columns(schema)), *raw_table.history.repeated}
    assigned -= {raw_table.find_column(rule.column) for rule in schema.filters}
    unassigned = [
        name for name in raw_table.frame.columns if name not in assigned and not name.startswith(INPUT_PREFIX)
    ]
    regions = [*map(raw_table.find_column, schema.cells), *filter(REGION_NAME_PATTERN.search, unassigned)]
    return dict.fromkeys(regions, True) | {
        name: False
        for name in (unassigned if len(unassigned) <= MAX_OTHER_COLUMNS else ())
        if name not in regions
    }


def _find_shifted_levels(values: pd.Series, log_ratios: FloatArray, min_shift: float) -> list[_ShiftedLevel]:
    """Return the levels of `values` whose median log ratio is significantly shifted by over `min_shift`.

    `log_ratios` has shape (homes,), and is near 0 for a home without an error. The shift is relative to the
    reference levels, which are those within `min_shift` of the large level whose median is closest to 0.
    """
    max_level_count = compute_max_level_count(len(values))
    if (
        values.iloc[: int(2 * max_level_count) + 1].nunique() > max_level_count
        or not 1 < values.nunique(dropna=False) <= max_level_count
    ):
        return []
    level_indices, codes = encode_categories(values)
    sizes = np.bincount(level_indices)
    medians = pd.Series(log_ratios).groupby(level_indices).median().to_numpy()
    if np.ptp(medians) < min_shift:
        return []
    # The correct levels may be a minority, so the reference is chosen by agreement and not by size.
    min_size = min(float(sizes.max()), max(float(MIN_HOMES_PER_LEVEL), len(values) / 20))
    large_levels = np.flatnonzero(sizes >= min_size)
    reference_median = medians[large_levels[np.abs(medians[large_levels]).argmin()]]
    is_reference = (np.abs(medians - reference_median) < min_shift)[level_indices]
    shifts = medians - np.median(log_ratios[is_reference])
    sd = max(
        compute_robust_sd(log_ratios[is_reference]),
        compute_robust_sd(log_ratios - medians[level_indices]),
        MIN_LOG_RATIO_SD,
    )
    # The standard error of a median is 1.25 times that of a mean.
    standard_errors = 1.25 * sd * np.sqrt(1 / sizes + 1 / is_reference.sum())
    # A few homes can all be vacant, or use a fuel only occasionally, so low bills need more evidence.
    standard_errors *= 1 + np.where(shifts < 0, 8, 1) / sizes
    thresholds = np.maximum(max(min_shift, 1.7 * sd), MIN_SHIFT_Z * standard_errors)
    is_shifted = (np.abs(shifts) > thresholds) & (sizes >= MIN_HOMES_PER_LEVEL)
    return [
        _ShiftedLevel(str(values.name), codes[index], level_indices == index, float(shifts[index]))
        for index in np.flatnonzero(is_shifted)
    ]


def _compute_log_contrast(values: FloatArray, is_member: BoolArray, is_reference: BoolArray) -> float:
    """Return the log ratio of the members' median positive value to the reference homes'; 0 if undefined."""
    member_values = values[is_member & (values > 0)]
    reference_values = values[is_reference & (values > 0)]
    return (
        float(np.log(np.median(member_values) / np.median(reference_values)))
        if len(member_values) and len(reference_values)
        else 0.0
    )


def _find_erroneous_columns(
    statistics: RatioStatistics,
    home_indices: IndexArray,
    level: _ShiftedLevel,
    is_reference: BoolArray,
    is_region: bool,
) -> list[str]:
    """Return the bill or the estimate columns that explain the shift, or none if it may be real."""
    dataset = statistics.dataset
    magnitude = abs(level.shift)
    sign = np.sign(level.shift)
    member_count = level.is_member.sum()
    is_large_region = is_region and member_count >= MIN_HOMES_FOR_RATIO_ALONE

    def compute_signed_contrast(values: FloatArray) -> float:
        return float(sign * _compute_log_contrast(values[home_indices], level.is_member, is_reference))

    bill_shift = compute_signed_contrast(dataset.annual_bills)
    if not is_region and magnitude < CONCLUSIVE_SHIFT and (sign < 0 or bill_shift < 0.8 * magnitude):
        return []
    if statistics.is_delivered and not (is_large_region or magnitude > 2 * CONCLUSIVE_SHIFT):
        return []
    if bill_shift < magnitude / 3 and member_count >= MIN_HOMES_FOR_ESTIMATE_ERROR:
        estimate_columns = [
            dataset.fuel.end_uses[index].column
            for index in statistics.user_end_use_indices
            if -compute_signed_contrast(dataset.estimates[:, index]) > magnitude / 2
        ]
        if estimate_columns:
            return estimate_columns
    # In a small level, an unreported end use can shift the ratio as much, but not the bills themselves.
    return [dataset.fuel.bill] if is_large_region or bill_shift > magnitude / 2 else []


def _build_level_error(
    statistics: RatioStatistics,
    home_indices: IndexArray,
    level: _ShiftedLevel,
    is_reference: BoolArray,
    erroneous_columns: list[str],
) -> SuspectedError:
    dataset = statistics.dataset
    raw_table = dataset.raw_table
    fuel = dataset.fuel
    columns = tuple(raw_table.find_column(name) or name for name in erroneous_columns)
    quantity = "bills"
    reference = "the estimates"
    log_factor = level.shift
    if erroneous_columns != [fuel.bill]:
        indices = [
            index for index, end_use in enumerate(fuel.end_uses) if end_use.column in erroneous_columns
        ]
        contrasts = [
            _compute_log_contrast(dataset.estimates[home_indices, index], level.is_member, is_reference)
            for index in indices
        ]
        quantity = "estimates"
        reference = "the bills"
        log_factor = float(np.median(contrasts))
    factor, cause = infer_unit_error(float(np.exp(log_factor)), fuel, statistics.schema.unit_system)
    label = get_code_labels(raw_table, level.column, [level.code])[0]
    name = level.code if label == level.code else f"{level.code} ({label})"
    message = (
        f"{raw_table.name}: where {level.column} is {name}, the {quantity} ({join_with_and(columns)}) are "
        f"{format_ratio(np.exp(log_factor))} what {reference} and the other homes lead one to expect. {cause}"
    )
    correction = Correction(columns, "rescale", factor, by=level.column, level=level.code)
    actions = list_rescaling_actions(can_be_missing=quantity == "bills")
    return SuspectedError(message, column=columns[0], suggested_correction=correction, actions=actions)


def _compute_penalized_loss(log_ratios: FloatArray, levels: list[_ShiftedLevel]) -> float:
    """Return the sum of absolute deviations after removing the shifts of `levels`, plus a penalty.

    The penalty for each level prevents a finer column, such as states, from always outscoring regions.
    """
    residuals = log_ratios - sum(level.shift * level.is_member for level in levels)
    return float(
        np.abs(residuals - np.median(residuals)).sum() + 2 * compute_robust_sd(residuals) * len(levels)
    )


def _select_best_errors(findings: list[tuple[float, list[SuspectedError]]]) -> list[SuspectedError]:
    """Return the errors of the finding with the lowest loss.

    Each finding is one column's loss and errors. Columns such as states and regions can mark the same homes.
    """
    candidates = [(loss, errors) for loss, errors in findings if errors]
    return min(candidates, key=lambda candidate: candidate[0])[1] if candidates else []


def detect_level_units(statistics: RatioStatistics) -> Iterator[SuspectedError]:
    """Yield an error for each level whose ratio of bills to estimates differs from the other homes'."""
    dataset = statistics.dataset
    home_indices = draw_subsample(statistics.home_indices, MAX_LEVEL_SAMPLE_SIZE)
    if len(home_indices) < 2 * MIN_HOMES_PER_LEVEL or statistics.has_confirmed_estimate_column:
        return
    log_ratios = statistics.compute_log_ratios(home_indices)
    findings = []
    for column, is_region in _find_candidate_columns(statistics).items():
        min_shift = MIN_REGION_SHIFT if is_region else MIN_OTHER_SHIFT
        levels = _find_shifted_levels(
            dataset.raw_table.frame[column].iloc[home_indices], log_ratios, min_shift
        )
        if not levels:
            continue
        is_reference = ~np.any([level.is_member for level in levels], axis=0)
        attributions = [
            (level, _find_erroneous_columns(statistics, home_indices, level, is_reference, is_region))
            for level in levels
        ]
        errors = [
            _build_level_error(statistics, home_indices, level, is_reference, erroneous_columns)
            for level, erroneous_columns in attributions
            if erroneous_columns
        ]
        erroneous_levels = [level for level, erroneous_columns in attributions if erroneous_columns]
        findings.append((_compute_penalized_loss(log_ratios, erroneous_levels), errors))
    yield from _select_best_errors(findings)


def detect_estimate_level_units(statistics: RatioStatistics) -> Iterator[SuspectedError]:
    """Yield an error for each end use that is far too large or too small in one region only.

    Such an error need not shift the sums of the estimates, so `detect_level_units` can miss it.
    """
    dataset = statistics.dataset
    sample_indices = statistics.sample_indices
    regions = [column for column, is_region in _find_candidate_columns(statistics).items() if is_region]
    for index in statistics.user_end_use_indices:
        column = dataset.fuel.end_uses[index].column
        values = dataset.estimates[sample_indices, index]
        is_owner = values > 0
        home_indices = sample_indices[is_owner]
        log_ratios = np.log(DEFAULT_END_USE_SHARE * dataset.annual_bills[home_indices] / values[is_owner])
        is_extreme = (log_ratios < -MIN_END_USE_SHIFT) | (log_ratios > 2 * MIN_END_USE_SHIFT)
        if is_extreme.sum() < MIN_HOMES_PER_LEVEL:
            continue
        findings = []
        for region in regions:
            levels = _find_shifted_levels(
                dataset.raw_table.frame[region].iloc[home_indices], log_ratios, MIN_END_USE_SHIFT
            )
            is_reference = ~np.any(
                [np.zeros(len(home_indices), dtype=bool), *(level.is_member for level in levels)], axis=0
            )
            levels = [
                level
                for level in levels
                if is_extreme[level.is_member].mean() > 0.5
                and abs(_compute_log_contrast(values[is_owner], level.is_member, is_reference))
                > MIN_END_USE_SHIFT
            ]
            errors = [
                _build_level_error(statistics, home_indices, level, is_reference, [column])
                for level in levels
            ]
            findings.append((_compute_penalized_loss(log_ratios, levels), errors))
        yield from _select_best_errors(findings)
