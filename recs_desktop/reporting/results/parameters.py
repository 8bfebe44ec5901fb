"""The posterior of the parameters: the paper's Figures 1 to 4 and Tables 1 and 2."""

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import FloatArray
from recs_desktop.inference.convergence import compute_convergence_diagnostics
from recs_desktop.models.model import ParameterGroup
from recs_desktop.reporting.results.table_spec import MODEL, Section, TableContext, TableOption, TableSpec
from recs_desktop.schema.quantities import format_text, get_difference_unit, get_display_unit
from recs_desktop.tables.conversion import convert_rows
from recs_desktop.tables.disclosure_scope import FIT_STATISTICS
from recs_desktop.tables.table import (
    BOUND_FIELDS,
    Column,
    HeatmapSpec,
    IntervalPlotSpec,
    ReferenceLine,
    Table,
    create_table,
)

PERCENTILES = (2.5, 25, 50, 75, 97.5)
PRIOR_DRAWS = 10_000
MARKED_CORRELATION = -0.2
_BOUNDS_50 = ("q25", "q75")
_BOUNDS_95 = ("q2.5", "q97.5")


def _summarize_draws(group: ParameterGroup, draws: FloatArray) -> pd.DataFrame:
    percentiles = np.percentile(np.sort(draws.T), PERCENTILES, axis=1)
    return pd.DataFrame(
        {
            "parameter": group.parameter_names,
            "label": group.labels,
            "unit": group.unit,
            "mean": draws.mean(axis=0),
            "sd": draws.std(axis=0, ddof=1),
            **{f"q{level:g}": values for level, values in zip(PERCENTILES, percentiles, strict=True)},
        }
    )


def _build_summary_columns(decimals: int, unit: str = "") -> list[Column]:
    labels = {"mean": "Mean", "sd": "Sd", **{f"q{level:g}": f"{level:g}%" for level in PERCENTILES}}
    numbers = [
        Column(
            key,
            label,
            decimals,
            get_difference_unit(unit) if key == "sd" else unit,
            **BOUND_FIELDS.get(key, {}),
        )
        for key, label in labels.items()
    ]
    return [Column("parameter", "Parameter"), Column("label", "Label"), *numbers]


def build_parameters_table(context: TableContext) -> Table:
    frames = []
    for name, fit in context.fits.items():
        frame = pd.concat(
            [_summarize_draws(group, fit.pooled_draws[group.name]) for group in fit.model.parameter_groups]
        )
        frame = frame.assign(
            model=name, **vars(compute_convergence_diagnostics(fit, progress=context.progress))
        )
        frames.append(
            frame[[not group.is_nuisance for group in fit.model.parameter_groups for _ in group.labels]]
        )
    diagnostic_columns = (
        Column("rhat", "R-hat", 3),
        Column("ess_bulk", "Bulk ESS", 0),
        Column("ess_tail", "Tail ESS", 0),
    )
    value_keys = ["mean", *(f"q{level:g}" for level in PERCENTILES)]
    names_by_unit: dict[str, set[str]] = {}
    for fit in context.fits.values():
        for group in fit.model.parameter_groups:
            if group.unit:
                symbol = get_display_unit(group.unit, context.unit_system).symbol
                names_by_unit.setdefault(symbol, set()).add(group.name)
    unit_sentences = [f"In {unit}: {', '.join(sorted(names))}." for unit, names in names_by_unit.items()]
    return create_table(
        "Posterior of every parameter",
        convert_rows(pd.concat(frames), context.unit_system, value_keys, ["sd"]),
        (Column("model", "Model"), *_build_summary_columns(3), *diagnostic_columns),
        " ".join([*unit_sentences, "The others have no unit."]) if unit_sentences else "",
    )


def _build_group_intervals(context: TableContext, name: str, primary_only: bool = False) -> Table:
    """Compare the models on the parameter group `name`.

    A model with fewer parameters in the group than another is drawn as a reference line at their mean.
    """
    fit_groups = [
        (fit, group)
        for fit in ([context.fit] if primary_only else context.fits.values())
        for group in fit.model.parameter_groups
        if group.name == name
    ]
    fit, largest_group = max(fit_groups, key=lambda pair: (len(pair[1].labels), pair[0].model.primary_rank))
    series = {}
    references = []
    if name == "beta":
        series["Prior"] = _summarize_draws(
            largest_group, fit.model.sample_prior(np.random.default_rng(0), PRIOR_DRAWS)[name]
        )
        references.append(ReferenceLine(1.0))
    prior_note = f"The prior is {fit.model.title}'s." if series else ""
    for fit, group in fit_groups:
        if len(group.labels) < len(largest_group.labels):
            references.append(ReferenceLine(float(fit.pooled_draws[name].mean()), fit.model.title))
        else:
            series[fit.model.title] = _summarize_draws(group, fit.pooled_draws[name])
    data = pd.concat([frame.assign(series=label) for label, frame in series.items()])
    return create_table(
        largest_group.title,
        data,
        (
            Column("series", "Model"),
            *_build_summary_columns(0 if data["mean"].abs().max() > 500 else 3, largest_group.unit),
        ),
        format_text(largest_group.description, context.unit_system),
        f"Points are means, thick bars 50% intervals and thin bars 95%. {prior_note}".strip(),
        figure=IntervalPlotSpec(
            "label",
            "mean",
            largest_group.title,
            "series",
            _BOUNDS_50,
            _BOUNDS_95,
            tuple(references),
            ("Prior",),
        ),
    )


def _get_group_choices(context: TableContext) -> dict[str, str]:
    groups = (group for fit in context.fits.values() for group in fit.model.parameter_groups[1:])
    return {group.name: group.title for group in groups if not group.is_nuisance}


PARAMETER_GROUP = TableOption("block", "Parameters", _get_group_choices, export_count=None)


def build_correlations_table(context: TableContext) -> Table:
    fuel = context.dataset.fuel
    fit = context.fit
    data = pd.DataFrame(np.atleast_2d(np.corrcoef(fit.pooled_draws["beta"].T)), columns=fuel.keys)
    return create_table(
        f"Posterior correlations of β, {fit.model.title}",
        data.assign(label=fuel.labels),
        (
            Column("label", "End use"),
            *(Column(*pair, 2) for pair in zip(fuel.keys, fuel.labels, strict=True)),
        ),
        "Pairs at or below −0.2 are marked: the bills cannot fully tell these end uses apart.",
        figure=HeatmapSpec("label", tuple(fuel.keys), MARKED_CORRELATION),
        row_subjects=[(label,) for label in fuel.labels],
    )


TABLE_SPECS = (
    TableSpec(
        "beta",
        "Correction factors",
        Section.INTERVALS,
        lambda context: _build_group_intervals(context, "beta", primary_only=True),
        disclosure_scope=FIT_STATISTICS,
    ),
    TableSpec(
        "beta_models",
        "Models compared",
        Section.INTERVALS,
        lambda context: _build_group_intervals(context, "beta"),
        is_applicable=lambda context: len(context.fits) > 1,
        disclosure_scope=FIT_STATISTICS,
    ),
    TableSpec(
        "intervals",
        "Other parameters",
        Section.INTERVALS,
        lambda context: _build_group_intervals(context, context.selections[PARAMETER_GROUP.key]),
        (PARAMETER_GROUP,),
        disclosure_scope=FIT_STATISTICS,
    ),
    TableSpec(
        "parameters",
        "Every parameter",
        Section.INTERVALS,
        build_parameters_table,
        disclosure_scope=FIT_STATISTICS,
    ),
    TableSpec(
        "correlations",
        "Correlations",
        Section.CORRELATIONS,
        build_correlations_table,
        (MODEL,),
        disclosure_scope=FIT_STATISTICS,
    ),
)
