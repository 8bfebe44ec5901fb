"""Inference of the replication scheme from the replicate weights, and validation of an explicit one.

Let d be a home's replicate weight over its full-sample weight, less 1. In every scheme, the sum of d² over
the replicates, each times its variance factor, is about 1 for a home that was not sampled with certainty.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recs_desktop.core.arrays import FloatArray, sample_indices
from recs_desktop.core.errors import UserError
from recs_desktop.io.public.identification import get_recognized_survey
from recs_desktop.schema.data_schema import DataSchema, SchemeName
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.survey_design.replicates import (
    INCOMPLETE_SET_ADVICE,
    validate_brr_balance,
    validate_jackknife_coverage,
)

SCHEME_LABELS: dict[SchemeName, str] = {
    "fay": "Fay's BRR",
    "brr": "BRR",
    "jackknife": "Jackknife",
    "stratified-jackknife": "Stratified jackknife",
    "paired-jackknife": "Paired jackknife",
    "bootstrap": "Bootstrap",
    "successive-difference": "Successive differences",
    "other": "Another scheme",
}
MAX_SAMPLED_HOMES = 4000
MAX_VARIANCE_RATIO = 1.3
"""Between an explicit scheme's variance and the one that the weights imply. Reweighting explains less."""
MAX_MEAN_FACTOR_RATIO = 1.05
"""Between an explicit variance factor and those of the inferred scheme, on average."""
MAX_CONSTANT_SHARE_INFERRED = 0.02
MAX_CONSTANT_SHARE_EXPLICIT = 0.5
"""The share of the total weight that a stratified or paired jackknife may leave constant."""
CUSTOM_FACTOR_ADVICE = f"“{SCHEME_LABELS['other']}” with the variance factor that the survey documents"


class SchemeError(UserError):
    """Resolved by setting `DataSchema.scheme`."""

    def __init__(self, message: str, inferred: ReplicateScheme | None = None) -> None:
        hint = f"In a specification, scheme is one of {', '.join(SCHEME_LABELS)}."
        if inferred:
            fay = f" and fay = {inferred.fay:g}" if inferred.name == "fay" else ""
            hint = f'In a specification, set scheme = "{inferred.name}"{fay}.'
        super().__init__(message, f'{hint} With scheme = "other", give replicate_factor too.')


@dataclass(frozen=True, eq=False)
class ReplicateScheme:
    name: SchemeName
    factor: float = 1.0
    """Multiplies the sum of the replicates' squared deviations."""
    replicate_factors: tuple[float, ...] = ()
    """For a stratified jackknife: (n − 1) / n for each replicate, whose stratum has n clusters."""
    fay: float = 0.0

    @property
    def description(self) -> str:
        label = SCHEME_LABELS[self.name]
        details = {"fay": f", coefficient {self.fay:g}", "other": f", variance factor {self.factor:g}"}
        return (label if "BRR" in label else label[0].lower() + label[1:]) + details.get(self.name, "")


def _build_scheme(name: SchemeName, replicate_count: int, fay: float = 0.0) -> ReplicateScheme:
    """Build a scheme whose variance factor follows from `replicate_count` and `fay` alone."""
    factors = {
        "fay": 1 / (replicate_count * (1 - fay) ** 2),
        "brr": 1 / replicate_count,
        "jackknife": (replicate_count - 1) / replicate_count,
        "paired-jackknife": 1.0,
        "bootstrap": 1 / (replicate_count - 1),
        "successive-difference": 4 / replicate_count,
    }
    return ReplicateScheme(name, factors[name], fay=fay)


@dataclass(frozen=True, eq=False)
class _Deviations:
    values: FloatArray
    """(homes, replicates): d for a sample of the homes whose weights vary between replicates."""
    constant_share: float
    """The share of the total weight in the other homes."""

    @property
    def mean_sum_of_squares(self) -> float:
        sums = (self.values**2).sum(axis=1)
        # The cap keeps one mistyped weight from deciding the scheme.
        return float(np.minimum(sums, 3 * np.median(sums)).mean())


def _sample_deviations(weights: FloatArray, replicates: Sequence[FloatArray]) -> _Deviations:
    indices = sample_indices(np.flatnonzero(weights > 0), MAX_SAMPLED_HOMES)
    values = np.column_stack([replicate[indices] for replicate in replicates]) / weights[indices, None] - 1
    sums = (values**2).sum(axis=1)
    varies = sums > max(0.1 * np.quantile(sums, 0.9, method="lower"), 1e-9)
    return _Deviations(values[varies], float(np.average(~varies, weights=weights[indices])))


def _estimate_stratum_factors(weights: FloatArray, replicates: Sequence[FloatArray]) -> FloatArray:
    """Return (n − 1) / n for each replicate. A home's sum of d² is n / (n − 1) in a stratum of n clusters."""
    inverse_weights = np.divide(1, weights, out=np.zeros(len(weights)), where=weights > 0)
    sums_of_squares = sum(((replicate - weights) * inverse_weights) ** 2 for replicate in replicates)
    excesses = np.empty(len(replicates))
    for index, replicate in enumerate(replicates):
        # Reweighting can raise a home above its stratum's multiplier, so the deviation is capped at 1.
        deviations = np.minimum(np.abs(replicate - weights) * inverse_weights, 1)
        excesses[index] = np.median(np.asarray(sums_of_squares)[deviations >= 0.9 * deviations.max()]) - 1
    cluster_counts = np.maximum(np.rint(1 + 1 / np.maximum(excesses, 1 / (len(replicates) - 1))), 2)
    return (cluster_counts - 1) / cluster_counts


def _infer_jackknife(
    deviations: _Deviations, weights: FloatArray, replicates: Sequence[FloatArray]
) -> ReplicateScheme | None:
    values = deviations.values
    replicate_count = len(replicates)
    is_retained = (values > -1).all(axis=1)
    if is_retained.mean() > 0.2:
        is_raised = np.median(values[is_retained].max(axis=1)) > 0.4
        is_paired = is_raised and 0.85 < deviations.mean_sum_of_squares < 1.15
        return _build_scheme("paired-jackknife", replicate_count) if is_paired else None
    unstratified = _build_scheme("jackknife", replicate_count)
    factors = _estimate_stratum_factors(weights, replicates)
    retained_deviations = values[values > -1]
    # A JK1 replicate raises every retained home; a JKn replicate leaves the other strata unchanged.
    raises_all = (
        np.median(retained_deviations) > 0.6 / (replicate_count - 1)
        and np.mean(np.abs(retained_deviations) < 1e-9) < 0.002
    )
    # Reweighting lowers a few of a JK1's estimated factors, above all where an extract has no dropped home.
    min_factor = np.quantile(factors[(values == -1).any(axis=0)], 0.05) / 0.8 if raises_all else factors.min()
    if min_factor >= unstratified.factor:
        return unstratified
    return ReplicateScheme("stratified-jackknife", replicate_factors=tuple(factors.tolist()))


def _infer_half_samples(values: FloatArray, mean_square: float) -> ReplicateScheme | None:
    """Return BRR or Fay's BRR, in which every |d| is about 1 less the coefficient."""
    replicate_count = values.shape[1]
    zero_share = np.mean(values == -1)
    if zero_share > 0.1:
        is_brr = zero_share > 0.4 and np.mean(values >= 1.7) < 0.01
        return _build_scheme("brr", replicate_count) if is_brr else None
    median = float(np.median(np.abs(values)))
    is_exact = np.quantile(np.abs(np.abs(values) - median), 0.9) < 0.01 * median
    # Reweighting blurs the coefficient, so only one that is near a tenth is then accepted.
    size = median if is_exact else mean_square**0.5
    fay = round(1 - size, 3 if is_exact else 1)
    is_near = 0 < fay < 1 and abs(size / (1 - fay) - 1) < 0.055
    return _build_scheme("fay", replicate_count, fay) if is_near else None


def _infer_scheme(
    deviations: _Deviations, weights: FloatArray, replicates: Sequence[FloatArray]
) -> ReplicateScheme | None:
    """Return None where the weights match no known scheme."""
    values = deviations.values
    replicate_count = len(replicates)
    if not len(values):
        return None
    zero_counts = (values == -1).sum(axis=1)
    if np.mean(zero_counts > 1) < 0.02 and np.mean(zero_counts == 1) > 0.2:
        return _infer_jackknife(deviations, weights, replicates)
    sizes = np.abs(values)
    mean_square = deviations.mean_sum_of_squares / replicate_count
    # A half-sample leaves no weight nearly unchanged. Normal deviations would leave a fifth.
    if np.mean(sizes < 0.25 * mean_square**0.5) < 0.12 and (
        scheme := _infer_half_samples(values, mean_square)
    ):
        return scheme
    if 0.93 < mean_square < 1.15:
        return _build_scheme("bootstrap", replicate_count)
    # Successive differences have d = 0 in half of the replicates, and d = ±√½ in the others.
    is_small = sizes < 0.25
    if 0.22 < mean_square < 0.3 and 0.4 < is_small.mean() < 0.6 and 0.65 < np.median(sizes[~is_small]) < 0.77:
        return _build_scheme("successive-difference", replicate_count)
    return None


def _validate_explicit_scheme(
    raw_table: RawTable,
    schema: DataSchema,
    name: SchemeName,
    inferred: ReplicateScheme | None,
    deviations: _Deviations,
) -> ReplicateScheme:
    """Return the scheme called `name`, or raise SchemeError if the weights contradict it."""
    if name == "stratified-jackknife":
        if inferred and inferred.name in ("jackknife", name):
            return inferred
        reason = "its replicates would each drop one cluster, and drop every cluster once"
    else:
        explicit = _build_scheme(name, len(schema.replicates), schema.fay if name == "fay" else 0.0)
        if not len(deviations.values):
            return explicit
        if inferred:
            ratios = explicit.factor / np.array(inferred.replicate_factors or [inferred.factor])
            ratio = float(ratios.mean())
            is_consistent = np.abs(np.log(ratios)).max() < np.log(MAX_VARIANCE_RATIO)
            is_consistent &= abs(np.log(ratio)) < np.log(MAX_MEAN_FACTOR_RATIO)
        else:
            ratio = explicit.factor * deviations.mean_sum_of_squares
            is_consistent = abs(np.log(ratio)) < np.log(MAX_VARIANCE_RATIO)
        if is_consistent:
            return explicit
        reason = f"standard errors would be {np.sqrt(ratio):.2f} times those that the weights imply"
    advice = "Choose the scheme that the survey documents"
    if inferred:
        advice = f"They match {inferred.description}. Choose that scheme"
    raise SchemeError(
        f"{raw_table.name}: {_format_span(schema)} contradict the scheme “{SCHEME_LABELS[name]}”, because "
        f"{reason}. {advice}, or {CUSTOM_FACTOR_ADVICE}.",
        inferred,
    )


def _format_span(schema: DataSchema) -> str:
    return f"the replicate weights {schema.replicates[0]} to {schema.replicates[-1]}"


def _validate_coverage(
    raw_table: RawTable, schema: DataSchema, deviations: _Deviations, is_explicit: bool
) -> None:
    """Raise SchemeError if too much of the weight is constant across the replicates.

    Strata whose replicates are absent cannot be distinguished from strata that were sampled with certainty.
    """
    max_share = MAX_CONSTANT_SHARE_EXPLICIT if is_explicit else MAX_CONSTANT_SHARE_INFERRED
    if deviations.constant_share > max_share:
        advice = CUSTOM_FACTOR_ADVICE if is_explicit else "the scheme that the survey documents"
        raise SchemeError(
            f"{raw_table.name}: {_format_span(schema)} never vary the homes that hold "
            f"{deviations.constant_share:.0%} of the weight, so some replicates may be absent. "
            f"{INCOMPLETE_SET_ADVICE} If those homes were sampled with certainty, choose {advice}."
        )


def _is_published_scheme(schema: DataSchema) -> bool:
    """Return whether `schema` has the replicates and scheme that EIA documents for a known survey year."""
    survey = get_recognized_survey(schema)
    if survey is None or survey.any_year:
        return False
    expected = survey.replicates
    is_complete = set(map(str.upper, schema.replicates)) == set(expected.columns)
    return is_complete and (schema.scheme, schema.fay) == (expected.scheme, expected.fay)


def resolve_scheme(
    raw_table: RawTable, schema: DataSchema, weights: FloatArray, replicates: Sequence[FloatArray]
) -> ReplicateScheme:
    """Return the scheme of `schema` if the weights agree with it, or else the scheme that they imply.

    Raises a UserError if the set is incomplete, and SchemeError if no scheme is both known and consistent.
    """
    # A coefficient other than the default implies Fay's method by itself.
    name = schema.scheme or ("fay" if schema.fay != DataSchema().fay else "")
    if name == "other":
        return ReplicateScheme(name, schema.replicate_factor)
    if name and _is_published_scheme(schema):
        return _build_scheme(name, len(replicates), schema.fay)
    deviations = _sample_deviations(weights, replicates)
    inferred = _infer_scheme(deviations, weights, replicates)
    if "paired-jackknife" not in (name, inferred and inferred.name):
        validate_jackknife_coverage(raw_table, weights, replicates)
    scheme = _validate_explicit_scheme(raw_table, schema, name, inferred, deviations) if name else inferred
    if scheme is None:
        raise SchemeError(
            f"{raw_table.name}: {_format_span(schema)} do not show which scheme produced them. Choose the "
            f"one that the survey documents, or {CUSTOM_FACTOR_ADVICE}."
        )
    if scheme.name in ("fay", "brr"):
        validate_brr_balance(raw_table, weights, replicates)
    elif scheme.name in ("paired-jackknife", "stratified-jackknife"):
        _validate_coverage(raw_table, schema, deviations, is_explicit=bool(name))
    return scheme
