"""Checklist steps for the prior predictive check, identifiability, prior-data conflict and prior reliance."""

import numpy as np
import scipy

from recs_desktop.core.text_formatting import join_with_and
from recs_desktop.diagnostics.common import compute_critical_z
from recs_desktop.diagnostics.prior.conflict import compute_prior_scores, find_informative_priors
from recs_desktop.diagnostics.prior.contraction import compute_beta_update
from recs_desktop.diagnostics.prior.identifiability import IdentifiabilityStatus, analyze_collinearity
from recs_desktop.diagnostics.prior.prior_predictive import simulate_prior_bills
from recs_desktop.models.measurement_error.model import ModelIV
from recs_desktop.reporting.checks.check_result import CheckResult, CheckStatus
from recs_desktop.reporting.checks.common import format_end_use_labels
from recs_desktop.reporting.checks.data_steps import is_residual_base_load
from recs_desktop.reporting.checks.prior_tables import describe_prior_mean_bill
from recs_desktop.reporting.results.methods import compute_end_use_totals
from recs_desktop.reporting.results.precision import LARGE_SHARE
from recs_desktop.reporting.results.table_spec import TableContext

SEVERE_CONFLICT_Z = 6.0
WARNING_LEVEL = 0.05


def _has_adaptive_base_load(context: TableContext) -> bool:
    """Return whether the residual end use is a base load whose prior scale the model can inflate."""
    model = context.fit.model
    return (
        model.has_measurement_error
        and is_residual_base_load(context)
        and context.dataset.fuel.unknown_index not in find_informative_priors(model)
    )


def check_prior_predictive(context: TableContext) -> CheckResult:
    bills = simulate_prior_bills(context.fit.model)
    z = bills.mean_z
    finding = describe_prior_mean_bill(context.fit.model, context.unit_system)
    if abs(z) <= compute_critical_z():
        lower, upper = bills.mean_interval
        finding += (
            " That is outside, but within chance." if not lower <= bills.observed.mean() <= upper else ""
        )
        return CheckResult(CheckStatus.PASSED, finding, "prior_predictive")
    if z > 0 and _has_adaptive_base_load(context):
        return CheckResult(
            CheckStatus.PASSED, f"{finding} The base load takes the difference.", "prior_predictive"
        )
    residual_label = format_end_use_labels(context.dataset, [context.dataset.fuel.unknown_index])
    advice = (
        f"Check that bills and estimates share a unit. Then {'raise' if z > 0 else 'lower'} or widen "
        f"the priors of the largest end uses, or of {residual_label}."
    )
    return CheckResult(
        CheckStatus.FAILED if abs(z) > SEVERE_CONFLICT_Z else CheckStatus.WARNING,
        finding,
        "prior_predictive",
        advice,
    )


def check_identifiability(context: TableContext) -> CheckResult:
    dataset = context.dataset
    analysis = analyze_collinearity(context.dataset)
    templates = {
        IdentifiabilityStatus.PROPORTIONAL: "{} are proportional.",
        IdentifiabilityStatus.COMBINATION: "Among {}, one is a weighted sum of the others.",
        IdentifiabilityStatus.COLLINEAR: "{} are nearly collinear.",
    }
    sentences = []
    for status, template in templates.items():
        sets = {
            frozenset((k, *analysis.collinear_indices[k]))
            for k, end_use_status in enumerate(analysis.statuses)
            if end_use_status == status
        }
        maximal_sets = sorted(
            sorted(indices) for indices in sets if not any(indices < other for other in sets)
        )
        sentences += [template.format(format_end_use_labels(dataset, indices)) for indices in maximal_sets]
    absent_note = (
        f" In no home: {format_end_use_labels(dataset, analysis.owner_counts == 0)}."
        if not analysis.owner_counts.all()
        else ""
    )
    if not sentences:
        finding = f"The end uses that homes have are identifiable from the bills.{absent_note}"
        return CheckResult(CheckStatus.PASSED, finding, "identifiability")
    overflow_note = " There are more such sets." if len(sentences) > 3 else ""
    return CheckResult(
        CheckStatus.FAILED
        if {IdentifiabilityStatus.PROPORTIONAL, IdentifiabilityStatus.COMBINATION} & {*analysis.statuses}
        else CheckStatus.WARNING,
        " ".join(sentences[:3]) + overflow_note + absent_note,
        "identifiability",
        "The priors determine the split between them. Drop a duplicate column, merge them, or publish only "
        "their sum.",
    )


def check_prior_conflict(context: TableContext) -> CheckResult:
    """Warn of a significant shift from the prior. Fail only if a refit without the prior contradicts it."""
    fit = context.fit
    fuel = context.dataset.fuel
    labels = context.dataset.fuel.labels
    update = compute_beta_update(fit)
    informative = set(find_informative_priors(fit.model).tolist())
    shifted = np.argsort(-np.abs(update.conflict_z))[: update.has_conflict.sum()].tolist()
    conflicts = {index: (update.mean[index], update.prior.mean[index]) for index in shifted}
    if _has_adaptive_base_load(context):
        conflicts.pop(fuel.unknown_index, None)
    # The residual end use's estimate is only a guess, and a separate step checks its size.
    far_shifted = {
        i for i in shifted if abs(update.conflict_z[i]) > SEVERE_CONFLICT_Z and i != fuel.unknown_index
    }
    # The linear models share Model IV's refit.
    model = fit.model if fit.model.has_measurement_error else context.fits.get(ModelIV.name, fit).model
    if model.learns_assumptions:
        # Its assumptions could absorb any conflict with a prior on β.
        model = ModelIV(context.dataset, model.priors)
    tested = tuple(sorted(informative | far_shifted))
    warning_z = -scipy.special.ndtri(WARNING_LEVEL / (2 * max(len(tested), 1)))
    rejected = set()
    for score in compute_prior_scores(model, tested, fit.settings.seed, progress=context.progress):
        index = score.end_use_index
        z = abs(score.z)
        if score.is_material and z > warning_z:
            conflicts[index] = score.reference_mean, score.prior_mean
            if index not in informative:
                # This prior was selected from all the end uses, so the correction counts them all.
                failing_z = compute_critical_z(len(labels))
            else:
                failing_z = warning_z if index in far_shifted else compute_critical_z(len(informative))
            if z > failing_z:
                rejected.add(index)
    if not conflicts:
        finding = (
            f"No β conflicts with its prior. For {int((~update.is_prior_dominated).sum())} of the "
            f"{len(labels)}, the data outweighs the prior."
        )
        return CheckResult(CheckStatus.PASSED, finding, "learning")
    ordered = sorted(conflicts.items(), key=lambda item: item[0] not in rejected)
    descriptions = join_with_and(
        f"{labels[index]} (a correction of {actual:z.2f}, not {expected:z.2f})"
        for index, (actual, expected) in ordered
    )
    return CheckResult(
        CheckStatus.FAILED if rejected else CheckStatus.WARNING,
        f"The bills contradict the prior for {descriptions}.",
        "learning",
        "Check those estimates and their unit. If they are right, widen those priors and compare the totals.",
        tuple(labels[index] for index, _ in ordered),
    )


def check_prior_reliance(context: TableContext) -> CheckResult:
    totals = compute_end_use_totals(context)
    dataset = context.dataset
    order = np.argsort(-totals)
    prior_dominated = order[(compute_beta_update(context.fit).is_prior_dominated & (totals != 0))[order]]
    large = prior_dominated[totals[prior_dominated] >= LARGE_SHARE * totals.sum()]
    if len(large):
        return CheckResult(
            CheckStatus.WARNING,
            f"Large totals that depend more on the engineering estimates than on the data: "
            f"{format_end_use_labels(dataset, large)}.",
            "power_scaling",
            "Say so where you publish them, back those priors with outside evidence, or publish them in a "
            "group.",
        )
    finding = f"No total above {LARGE_SHARE:.0%} of the energy depends mainly on its engineering estimate."
    if not len(prior_dominated):
        return CheckResult(CheckStatus.PASSED, finding, "power_scaling")
    finding += f" Smaller ones that do: {format_end_use_labels(dataset, prior_dominated)}."
    return CheckResult(
        CheckStatus.PASSED,
        finding,
        "power_scaling",
        "Where you publish the smaller ones, say that they depend mainly on their estimates.",
    )
