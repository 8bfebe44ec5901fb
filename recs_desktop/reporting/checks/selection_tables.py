"""Tables of likelihood-ratio tests, and of stepwise selection of the β that differ from 1."""

from itertools import permutations

import numpy as np
import pandas as pd

from recs_desktop.core.text_formatting import join_with_and
from recs_desktop.diagnostics.comparison.likelihood import build_beta_likelihood
from recs_desktop.diagnostics.comparison.likelihood_ratio import (
    LikelihoodRatioTest,
    compare_nested_models,
    compare_with_fixed_beta,
)
from recs_desktop.diagnostics.comparison.stepwise import run_stepwise_selection
from recs_desktop.diagnostics.refitting import has_fast_refit
from recs_desktop.reporting.checks.common import COMPARISON
from recs_desktop.reporting.checks.prior_influence_tables import format_likelihood_note
from recs_desktop.reporting.results.table_spec import MODEL, TableContext, TableOption
from recs_desktop.tables.disclosure_scope import FIT_STATISTICS
from recs_desktop.tables.table import Column, LinePlotSpec, ReferenceLine, Table, create_table

DIRECTION = TableOption(
    "direction", "Search", lambda context: {"forward": "Forward", "backward": "Backward"}, None
)
_STATISTIC_COLUMN = Column("statistic", "Likelihood ratio χ²", 1)
_P_VALUE_COLUMN = Column("p", "p", 4)
_P_VALUE_NOTE = "The p-values assume that the residual checks pass; if not, they may be far too small."


def build_likelihood_ratio_table(context: TableContext) -> Table:
    fit = context.fit
    labels = context.dataset.fuel.labels
    progress = context.progress
    likelihood = build_beta_likelihood(fit)
    title = fit.model.title
    exact_likelihoods = {
        other.model.title: build_beta_likelihood(other)
        for other in context.fits.values()
        if has_fast_refit(other.model)
    }
    tests: list[tuple[str, str, LikelihoodRatioTest | None]] = [
        (full, nested, compare_nested_models(exact_likelihoods[full], exact_likelihoods[nested]))
        for full, nested in permutations(exact_likelihoods, 2)
        if title in (full, nested)
    ]
    tests.append(
        (title, "Every β at 1", compare_with_fixed_beta(likelihood, likelihood.is_observed, progress))
    )
    subjects: list[tuple[str, ...]] = [()] * len(tests)
    for end_use_index in np.flatnonzero(likelihood.is_observed):
        subjects.append((labels[end_use_index],))
        progress.report("Likelihood ratios", end_use_index / len(labels))
        is_fixed = np.arange(len(labels)) == end_use_index
        tests.append(
            (
                title,
                f"β of {labels[end_use_index]} at 1",
                compare_with_fixed_beta(likelihood, is_fixed, progress),
            )
        )
    rows = [
        (full, nested, test.statistic, test.degrees_of_freedom, test.p_value)
        for full, nested, test in tests
        if test
    ]
    return create_table(
        f"Likelihood-ratio tests, {title}",
        pd.DataFrame(rows, columns=["larger", "nested", "statistic", "freedom", "p"]),
        (
            Column("larger", "Larger model"),
            Column("nested", "Nested in it"),
            _STATISTIC_COLUMN,
            Column("freedom", "Degrees of freedom", 0),
            _P_VALUE_COLUMN,
        ),
        f"A small p favours the larger model. {_P_VALUE_NOTE}",
        format_likelihood_note(context, likelihood),
        row_subjects=[subject for subject, (_, _, test) in zip(subjects, tests, strict=True) if test],
    )


def build_stepwise_table(context: TableContext) -> Table:
    likelihood = build_beta_likelihood(context.fit)
    labels = context.dataset.fuel.labels
    is_forward = context.selections[DIRECTION.key] == "forward"
    path = run_stepwise_selection(likelihood, is_forward, context.progress)
    best = min(path, key=lambda step: step.bic)
    verb = "Free" if is_forward else "Hold"
    start_label = "Every β at 1" if is_forward else "Every β free"
    data = {
        "step": range(len(path)),
        "change": [
            start_label if step.end_use_index is None else f"{verb} {labels[step.end_use_index]}"
            for step in path
        ],
        "free": [len(step.free_indices) for step in path],
        "statistic": [step.test.statistic if step.test else np.nan for step in path],
        "p": [step.test.p_value if step.test else np.nan for step in path],
        "bic": [step.bic - best.bic for step in path],
        "chosen": ["Best" if step is best else "" for step in path],
    }
    freed_labels = (
        join_with_and((labels[k] for k in best.free_indices), len(labels))
        if best.free_indices
        else "no end use"
    )
    return create_table(
        f"{'Forward' if is_forward else 'Backward'} selection of the β freed from 1, "
        f"{context.fit.model.title}",
        pd.DataFrame(data),
        (
            Column("step", "Step", 0),
            Column("change", "Change"),
            Column("free", "β that are free", 0),
            _STATISTIC_COLUMN,
            _P_VALUE_COLUMN,
            Column("bic", "BIC above the best", 1),
            Column("chosen", "Chosen"),
        ),
        f"BIC frees the β of {freed_labels}.",
        "A β left at 1 is one that the bills cannot correct, not one known to be right: fixing it would "
        f"make its total look more certain than it is. {_P_VALUE_NOTE}",
        format_likelihood_note(context, likelihood),
        figure=LinePlotSpec("free", "bic", vertical=(ReferenceLine(len(best.free_indices), "Best"),)),
        row_subjects=[() if step.end_use_index is None else (labels[step.end_use_index],) for step in path],
    )


TABLE_SPECS = (
    COMPARISON.create_spec(
        "likelihood_ratio",
        "Likelihood-ratio tests",
        build_likelihood_ratio_table,
        disclosure_scope=FIT_STATISTICS,
    ),
    COMPARISON.create_spec(
        "stepwise",
        "Stepwise selection",
        build_stepwise_table,
        (MODEL, DIRECTION),
        disclosure_scope=FIT_STATISTICS,
    ),
)
