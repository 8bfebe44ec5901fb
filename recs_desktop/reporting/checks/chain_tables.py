"""The convergence table, and plots that compare the chains of one parameter."""

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import FloatArray, iter_chunks
from recs_desktop.diagnostics.convergence.markov_chains import split_markov_chains
from recs_desktop.diagnostics.convergence.spectrum import compute_pooled_autocorrelations
from recs_desktop.diagnostics.predictive.kernel_density import estimate_density
from recs_desktop.inference.convergence import (
    MAX_RHAT,
    MIN_ESS,
    check_convergence,
    compute_convergence_diagnostics,
)
from recs_desktop.reporting.checks.common import CONVERGENCE, PARAMETER_COLUMNS, build_parameter_frame
from recs_desktop.reporting.results.table_spec import MODEL, TableContext, TableOption
from recs_desktop.tables.conversion import convert_rows
from recs_desktop.tables.disclosure_scope import FIT_STATISTICS
from recs_desktop.tables.quotation import build_quotations
from recs_desktop.tables.table import (
    Column,
    LinePlotSpec,
    ReferenceLine,
    ScatterPlotSpec,
    Table,
    build_density_column,
    create_table,
)

MAX_TRACE_POINTS = 1000
MAX_PAIR_POINTS = 4000
RANK_BIN_COUNT = 20
MAX_LAG = 30
CHAIN_COLUMN = Column("chain", "Chain")


def _list_parameter_options(context: TableContext) -> dict[str, str]:
    return {
        name: f"{name}: {label}"
        for group in context.fit.model.parameter_groups
        if not group.is_nuisance
        for name, label in zip(group.parameter_names, group.labels, strict=True)
    }


def _list_second_parameter_options(context: TableContext) -> dict[str, str]:
    """List the first selected parameter last, so that the default is a pair of different parameters."""
    options = _list_parameter_options(context)
    return dict(
        sorted(options.items(), key=lambda pair: pair[0] == context.selections.get(FIRST_PARAMETER.key))
    )


PARAMETER = TableOption("parameter", "Parameter", _list_parameter_options)
FIRST_PARAMETER = TableOption("first", "Horizontal axis", _list_parameter_options)
SECOND_PARAMETER = TableOption("second", "Vertical axis", _list_second_parameter_options)


def _get_selected_draws(
    context: TableContext, option: TableOption = PARAMETER, key: str = "value"
) -> tuple[FloatArray, Column]:
    """Return the draws (chains, draws) of the parameter selected in `option`, and a column for them."""
    name = context.selections[option.key]
    group = next(group for group in context.fit.model.parameter_groups if name in group.parameter_names)
    draws = context.fit.draws[group.name][..., group.parameter_names.index(name)]
    return draws, Column(
        key, _list_parameter_options(context)[name], 0 if draws.std() > 20 else 3, group.unit
    )


def _build_chain_frame(**columns: np.ndarray) -> pd.DataFrame:
    """Return a long-format frame of `columns`, each (chains, points), or (points,) if shared."""
    chain_count, point_count = np.broadcast_shapes(*(values.shape for values in columns.values()))
    flat = {
        key: np.broadcast_to(values, (chain_count, point_count)).ravel() for key, values in columns.items()
    }
    return pd.DataFrame(
        {"chain": np.repeat([f"Chain {n + 1}" for n in range(chain_count)], point_count), **flat}
    )


def _format_title(plot_name: str, column: Column, context: TableContext) -> str:
    return f"{plot_name} of {column.label}, {context.fit.model.title}"


def _compute_mcse(draws: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the Monte Carlo standard errors of the mean and sd of `draws` (parameters, chains, draws)."""
    from arviz_stats.base import array_stats

    return array_stats.mcse(draws, method="mean"), array_stats.mcse(draws, method="sd")


def build_convergence_table(context: TableContext) -> Table:
    fit = context.fit
    progress = context.progress
    mcse_chunks = []
    diagnostics = compute_convergence_diagnostics(fit, progress=progress)
    draws = fit.draws_by_parameter
    for chunk in iter_chunks(len(draws), fit.draw_count, 40_000):
        progress.report("Monte Carlo errors", chunk.start / len(draws))
        mcse_chunks.append(_compute_mcse(draws[chunk]))
    mcse_mean, mcse_sd = np.concatenate(mcse_chunks, axis=1)
    is_converged = (diagnostics.rhat < MAX_RHAT) & (
        np.minimum(diagnostics.ess_bulk, diagnostics.ess_tail) > MIN_ESS
    )
    data = build_parameter_frame(
        fit,
        **vars(diagnostics),
        mean=draws.mean(axis=(1, 2)),
        mcse_mean=mcse_mean,
        sd=draws.std(axis=(1, 2), ddof=1),
        mcse_sd=mcse_sd,
        finding=np.where(is_converged, "Passed", "Failed"),
    )
    status = check_convergence(fit, progress=progress)
    return create_table(
        f"Convergence of every parameter, {fit.model.title}",
        convert_rows(data, context.unit_system, ["mean"], ["mcse_mean", "sd", "mcse_sd"]),
        (
            *PARAMETER_COLUMNS,
            Column("finding", "Finding"),
            Column("rhat", "R-hat", 3),
            Column("ess_bulk", "Bulk ESS", 0),
            Column("ess_tail", "Tail ESS", 0),
            Column("mean", "Mean", 3),
            Column("mcse_mean", "MCSE of mean", 4, minor=True),
            Column("sd", "Sd", 3),
            Column("mcse_sd", "MCSE of sd", 4, minor=True),
        ),
        status.message,
        f"R-hat is split and rank-normalised, and must be below {MAX_RHAT}. Both effective sample sizes "
        f"must be above {MIN_ESS}. MCSE is the Monte Carlo standard error.",
        quotations=build_quotations(status.quoted_sentences),
    )


def build_trace_plot(context: TableContext) -> Table:
    draws, value_column = _get_selected_draws(context)
    stride = -(-draws.shape[1] // MAX_TRACE_POINTS)
    return create_table(
        _format_title("Trace", value_column, context),
        _build_chain_frame(draw=np.arange(1, draws.shape[1] + 1)[::stride], value=draws[:, ::stride]),
        (CHAIN_COLUMN, Column("draw", "Draw", 0), value_column),
        "Chains that have mixed overlap in one horizontal band, with no drift and no constant segments.",
        f"One draw in {stride} is shown." if stride > 1 else "",
        figure=LinePlotSpec("draw", "value", "chain"),
    )


def build_rank_plot(context: TableContext) -> Table:
    draws, value_column = _get_selected_draws(context)
    bins = draws.ravel().argsort().argsort().reshape(draws.shape) * RANK_BIN_COUNT // draws.size
    counts = np.array([np.bincount(chain, minlength=RANK_BIN_COUNT) for chain in bins])
    # The last count is repeated, to close its step.
    data = _build_chain_frame(
        rank=np.linspace(0, draws.size, RANK_BIN_COUNT + 1), draws=np.hstack([counts, counts[:, -1:]])
    )
    expected = draws.shape[1] / RANK_BIN_COUNT
    half_width = 2 * np.sqrt(expected * (1 - 1 / len(draws)))
    return create_table(
        _format_title("Ranks", value_column, context),
        data,
        (CHAIN_COLUMN, Column("rank", "Rank among all draws", 0), Column("draws", "Draws", 0)),
        f"Chains that have mixed share every rank evenly: mostly within {expected:,.0f} ± {half_width:,.0f} "
        "draws.",
        figure=LinePlotSpec(
            "rank",
            "draws",
            "chain",
            style="steps",
            horizontal=(ReferenceLine(expected, "Even"), ReferenceLine(0.0)),
        ),
    )


def build_density_plot(context: TableContext) -> Table:
    draws, value_column = _get_selected_draws(context)
    grid = np.linspace(draws.min(), draws.max(), 100)
    return create_table(
        _format_title("Density", value_column, context),
        _build_chain_frame(value=grid, density=np.array([estimate_density(chain, grid) for chain in draws])),
        (CHAIN_COLUMN, value_column, build_density_column(grid, value_column.unit)),
        "Chains that have mixed have the same density.",
        figure=LinePlotSpec("value", "density", "chain"),
    )


def build_autocorrelation_plot(context: TableContext) -> Table:
    draws, value_column = _get_selected_draws(context)
    # The Markov chains within one stored chain share a curve.
    correlations = compute_pooled_autocorrelations(split_markov_chains(context.fit, draws), MAX_LAG)
    return create_table(
        _format_title("Autocorrelation", value_column, context),
        _build_chain_frame(lag=np.arange(correlations.shape[1]), autocorrelation=correlations),
        (CHAIN_COLUMN, Column("lag", "Lag", 0), Column("autocorrelation", "Autocorrelation", 3)),
        "The faster it falls to 0, the larger the effective sample size.",
        figure=LinePlotSpec("lag", "autocorrelation", "chain", horizontal=(ReferenceLine(0.0),)),
    )


def build_pair_plot(context: TableContext) -> Table:
    fit = context.fit
    first, x_column = _get_selected_draws(context, FIRST_PARAMETER, "first")
    second, y_column = _get_selected_draws(context, SECOND_PARAMETER, "second")
    is_divergent = fit.sampler_stats.get("diverging", np.zeros(fit.draw_count)).ravel() > 0
    stride = -(-fit.draw_count // MAX_PAIR_POINTS)
    series = np.where(is_divergent, "Divergences", "Draws")
    data = pd.DataFrame({"series": series, "first": first.ravel(), "second": second.ravel()})
    return create_table(
        f"Two parameters' draws, {fit.model.title}",
        pd.concat([data[~is_divergent][::stride], data[is_divergent]]),
        (Column("series", "Series"), x_column, y_column),
        f"Their correlation is {data['first'].corr(data['second']):z.2f}. A narrow ridge means that the "
        "bills identify a combination of the two, but not each one.",
        f"{is_divergent.sum():,} of the {fit.draw_count:,} draws diverged." if fit.sampler_stats else "",
        f"One draw in {stride} is shown, and every divergence." if stride > 1 else "",
        figure=ScatterPlotSpec("first", "second", "series"),
    )


_PARAMETER_OPTIONS = (MODEL, PARAMETER)
TABLE_SPECS = (
    CONVERGENCE.create_spec(
        "convergence", "Convergence in numbers", build_convergence_table, disclosure_scope=FIT_STATISTICS
    ),
    CONVERGENCE.create_spec(
        "trace", "Trace", build_trace_plot, _PARAMETER_OPTIONS, disclosure_scope=FIT_STATISTICS
    ),
    CONVERGENCE.create_spec(
        "ranks", "Ranks by chain", build_rank_plot, _PARAMETER_OPTIONS, disclosure_scope=FIT_STATISTICS
    ),
    CONVERGENCE.create_spec(
        "density", "Density by chain", build_density_plot, _PARAMETER_OPTIONS, disclosure_scope=FIT_STATISTICS
    ),
    CONVERGENCE.create_spec(
        "autocorrelation",
        "Autocorrelation",
        build_autocorrelation_plot,
        _PARAMETER_OPTIONS,
        disclosure_scope=FIT_STATISTICS,
    ),
    CONVERGENCE.create_spec(
        "pair",
        "Pair plot",
        build_pair_plot,
        (MODEL, FIRST_PARAMETER, SECOND_PARAMETER),
        disclosure_scope=FIT_STATISTICS,
    ),
)
