"""Tables of the three single-chain diagnostics that SAS prints."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import scipy

from recs_desktop.core.arrays import FloatArray, iter_chunks
from recs_desktop.diagnostics.convergence import raftery_lewis
from recs_desktop.diagnostics.convergence.markov_chains import split_markov_chains
from recs_desktop.diagnostics.convergence.stationarity import (
    RELATIVE_HALF_WIDTH,
    SIGNIFICANCE_LEVEL,
    compute_geweke_z,
    run_heidelberger_welch,
)
from recs_desktop.reporting.checks.common import CONVERGENCE, PARAMETER_COLUMNS, build_parameter_frame
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.tables.disclosure_scope import FIT_STATISTICS
from recs_desktop.tables.table import Column, Table, create_table

MIN_CALIBRATED_DRAWS = 500
_COLUMNS = (*PARAMETER_COLUMNS, Column("chain", "Chain", 0))


def _apply_to_chains(
    context: TableContext, test: Callable[[FloatArray], dict[str, np.ndarray]]
) -> pd.DataFrame:
    """Return one row for each parameter and chain. `test` maps (rows, subchains, draws) to columns."""
    markov_chains = split_markov_chains(context.fit, context.fit.draws_by_parameter)
    parameter_count, chain_count = markov_chains.shape[:2]
    rows = markov_chains.reshape(-1, *markov_chains.shape[2:])
    parts = []
    for chunk in iter_chunks(len(rows), rows[0].size):
        context.progress.report("Testing each chain", chunk.start / len(rows))
        parts.append(pd.DataFrame(test(rows[chunk])))
    names = (
        build_parameter_frame(context.fit)
        .iloc[np.repeat(np.arange(parameter_count), chain_count)]
        .reset_index(drop=True)
    )
    return names.join(pd.concat(parts, ignore_index=True)).assign(
        chain=np.tile(np.arange(chain_count) + 1, parameter_count)
    )


def _get_ensemble_shape(context: TableContext) -> tuple[int, ...]:
    """Return the number of subchains in a stored chain, and their length."""
    return split_markov_chains(context.fit, context.fit.draws_by_parameter).shape[-2:]


def _describe_ensembles(context: TableContext) -> str:
    subchain_count, draw_count = _get_ensemble_shape(context)
    text = f"A chain is {subchain_count} parallel subchains of {draw_count} draws, whose mean is tested."
    return text if subchain_count > 1 else ""


def build_geweke_table(context: TableContext) -> Table:
    data = _apply_to_chains(context, lambda rows: {"z": compute_geweke_z(rows)})
    data["p"] = 2 * scipy.special.ndtr(-data["z"].abs())
    subchain_count, draw_count = _get_ensemble_shape(context)
    return create_table(
        f"Geweke's test, {context.fit.model.title}",
        data,
        (*_COLUMNS, Column("z", "z", 2), Column("p", "p", 3)),
        "It compares the mean of a chain's first tenth with that of its last half.",
        f"{(data['p'] < SIGNIFICANCE_LEVEL).sum():,} of the {len(data):,} tests have p below "
        f"{SIGNIFICANCE_LEVEL}; chance alone gives about {SIGNIFICANCE_LEVEL * len(data):,.0f}.",
        f"With {draw_count:,} draws in a chain, the variance of its first tenth is underestimated, so chance "
        "can give twice as many or more."
        if subchain_count == 1 and draw_count < MIN_CALIBRATED_DRAWS
        else "",
        _describe_ensembles(context),
    )


def build_heidelberger_welch_table(context: TableContext) -> Table:
    def run_tests(rows: FloatArray) -> dict[str, np.ndarray]:
        result = run_heidelberger_welch(rows)
        stationary, precise = (
            np.where(is_passed, "Passed", "Failed") for is_passed in (result.is_stationary, result.is_precise)
        )
        return {
            **vars(result),
            "stationarity": stationary,
            "precision": np.where(result.is_stationary, precise, ""),
        }

    return create_table(
        f"Heidelberger and Welch's tests, {context.fit.model.title}",
        _apply_to_chains(context, run_tests),
        (
            *_COLUMNS,
            Column("stationarity", "Stationarity"),
            Column("p", "p", 3),
            Column("discarded", "Draws discarded", 0),
            Column("precision", "Half-width test"),
            Column("mean", "Mean", 3),
            Column("half_width", "Half-width", 4),
        ),
        "A tenth of the chain is discarded at a time, up to four, until the rest passes as stationary at the "
        f"{SIGNIFICANCE_LEVEL:.0%} level. Among many chains a few fail by chance.",
        f"The half-width test requires the mean within {RELATIVE_HALF_WIDTH:.0%} at 95%, so a mean near 0 "
        "fails it however long the chain.",
        _describe_ensembles(context),
    )


def build_raftery_lewis_table(context: TableContext) -> Table:
    fit = context.fit
    run_lengths = []
    accuracy = raftery_lewis.select_accuracy(fit.draw_count)
    for index, draws in enumerate(split_markov_chains(fit, fit.draws_by_parameter)):
        context.progress.report("Run lengths", index / len(fit.draws_by_parameter))
        run_lengths.append(
            vars(raftery_lewis.estimate_run_length(draws.reshape(-1, draws.shape[-1]), accuracy))
        )
    independent_count = raftery_lewis.count_independent_draws(accuracy)
    data = build_parameter_frame(fit, minimum=independent_count).join(pd.DataFrame(run_lengths))
    return create_table(
        f"Raftery and Lewis's run lengths, {fit.model.title}",
        data.assign(dependence=data["total"] / independent_count),
        (
            *PARAMETER_COLUMNS,
            Column("burn_in", "Burn-in", 0),
            Column("total", "Draws needed", 0),
            Column("minimum", "Needed if independent", 0),
            Column("dependence", "Dependence factor", 2),
        ),
        f"The draws needed to estimate the {raftery_lewis.QUANTILE:.1%} quantile within ±{accuracy:g} in "
        f"probability, {raftery_lewis.PROBABILITY:.0%} of the time, based on the transitions within chains.",
        "A dependence factor above 5 indicates poor mixing.",
    )


TABLE_SPECS = (
    CONVERGENCE.create_spec("geweke", "Geweke's test", build_geweke_table, disclosure_scope=FIT_STATISTICS),
    CONVERGENCE.create_spec(
        "heidelberger_welch",
        "Heidelberger–Welch test",
        build_heidelberger_welch_table,
        disclosure_scope=FIT_STATISTICS,
    ),
    CONVERGENCE.create_spec(
        "raftery_lewis",
        "Raftery–Lewis run length",
        build_raftery_lewis_table,
        disclosure_scope=FIT_STATISTICS,
    ),
)
