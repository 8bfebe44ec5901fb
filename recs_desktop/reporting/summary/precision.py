"""The summary's sentences on imprecise end uses, and the table of the large end uses' precision."""

from collections.abc import Iterable, Iterator, Sequence

import pandas as pd
from msgspec.structs import replace

from recs_desktop.core.text_formatting import join_with_and, to_mid_sentence_case
from recs_desktop.estimation.precision.evidence import Evidence
from recs_desktop.reporting.results.methods import END_USE_COLUMNS, build_interval_columns, build_total_column
from recs_desktop.reporting.results.precision import (
    LARGE_SHARE,
    MAX_MARGIN,
    find_confounded_indices,
    predict_margins,
    select_imprecise_end_uses,
    select_large_end_uses,
    select_reporting_groups,
)
from recs_desktop.reporting.results.table_spec import Section, TableContext, TableSpec
from recs_desktop.reporting.summary.findings import Findings
from recs_desktop.tables.disclosure_scope import END_USE_SUMS
from recs_desktop.tables.table import Column, Table, build_percent_column, create_table

MIN_NARROWING = 0.1
"""Evidence is advised only if it would reduce a margin by this fraction."""
_MARGIN_COLUMN = build_percent_column("margin", "Margin", 0)


def _format_margin(margin: float) -> str:
    return f"±{margin:.0%}"


def _name_evidence(context: TableContext, evidence: Evidence) -> str:
    """Return the evidence's phrase. Dated bills that the survey has but the model ignores need Model V."""
    if evidence == Evidence.BILLS and context.dataset.bills is not None:
        return "Model V on the dated bills"
    return evidence.value


def _join_all(phrases: Iterable[str]) -> str:
    phrases = list(phrases)
    return join_with_and(phrases, len(phrases))


def _describe_evidence(findings: Findings, imprecise: pd.DataFrame) -> Iterator[str]:
    """Yield a sentence for each evidence that would narrow some end use most, or suffice with less effort."""
    context = findings.context
    margins = predict_margins(context).loc[imprecise.index]
    margins = margins.where(margins.le((1 - MIN_NARROWING) * imprecise["margin"], axis=0)).dropna(how="all")
    best = margins.idxmin(axis=1)
    is_sufficient = margins <= MAX_MARGIN
    easiest = is_sufficient[is_sufficient.any(axis=1)].idxmax(axis=1)
    templates = (
        (best, "{end_uses} would narrow most with {evidence}, to about {margins}."),
        (easiest[easiest != best[easiest.index]], "{evidence} would bring {end_uses} to about {margins}."),
    )
    for evidence_by_end_use, template in templates:
        for evidence in map(Evidence, evidence_by_end_use.unique()):
            indices = evidence_by_end_use.index[evidence_by_end_use == evidence]
            text = template.format(
                evidence=_name_evidence(context, evidence),
                end_uses=_join_all(findings.names[index] for index in indices),
                margins=_join_all(map(_format_margin, margins[evidence][indices])),
            )
            yield findings.record_quotation(text[0].upper() + text[1:], indices)
    if len(unhelped := imprecise.index.difference(best.index)):
        names = _join_all(findings.names[index] for index in unhelped)
        text = f"No single addition to the data would narrow {names} much."
        if not findings.model.has_measurement_error:
            text = f"More homes would not narrow {names} much, but Model IV can use meters and monthly sales."
        yield findings.record_quotation(text, unhelped)


def _describe_groups(findings: Findings) -> Iterator[str]:
    for _, rows in select_reporting_groups(findings.context).groupby("end_use", sort=False):
        group = rows.iloc[0]
        names = _join_all(findings.names[index] for index in rows.index)
        text = (
            f"“{group['label']}”, with {names}, is {findings.format_amount(group['estimate'])} "
            f"({findings.format_interval(group)})."
        )
        yield findings.record_quotation(text, group["members"])


def list_precision_paragraphs(findings: Findings) -> list[str]:
    """Return paragraphs on the imprecise end uses and on their groups, or nothing if there are none."""
    imprecise = select_imprecise_end_uses(findings.context)
    if imprecise.empty:
        return []
    phrases = [
        f"{findings.names[index]} ({_format_margin(imprecise['margin'][index])})" for index in imprecise.index
    ]
    text = f"The 95% interval is wider than {_format_margin(MAX_MARGIN)} for {_join_all(phrases)}."
    opening = findings.record_quotation(text, imprecise.index)
    groups = " ".join(_describe_groups(findings))
    return [
        " ".join([opening, *_describe_evidence(findings, imprecise)]),
        groups and f"The data determine groups better. {groups}",
    ]


def _describe_members(labels: Sequence[str], group_label: str, members: tuple[int, ...]) -> str:
    others = [label for index, label in enumerate(labels) if index not in members]
    if len(others) < len(members):
        return f"“{group_label}” is every end use but {_join_all(map(to_mid_sentence_case, others))}."
    return f"“{group_label}” is {_join_all(to_mid_sentence_case(labels[index]) for index in members)}."


def build_precision_table(context: TableContext) -> Table:
    labels = context.dataset.fuel.labels
    large = select_large_end_uses(context)
    margins = predict_margins(context)
    groups = select_reporting_groups(context)
    margin_columns = {
        evidence: replace(
            _MARGIN_COLUMN,
            key=f"margin_with_{evidence.name.lower()}",
            label=f"With {_name_evidence(context, evidence)}",
            minor=True,
        )
        for evidence in map(Evidence, margins)
    }
    large = large.assign(
        confounded_with=[
            next((labels[other] for other in find_confounded_indices(context, index)), "")
            for index in large.index
        ],
        group=groups["label"].reindex(large.index, fill_value=""),
        **{column.key: margins[evidence] for evidence, column in margin_columns.items()},
    )
    groups = groups.drop_duplicates("end_use")
    group_labels = [f"Group: {label}" for label in groups["label"]]
    data = pd.concat([large, groups.assign(label=group_labels, group="", confounded_with="")])
    total = build_total_column(context.dataset, label="Total")
    return create_table(
        f"{context.fuel}: precision of the large end uses",
        data,
        (
            *END_USE_COLUMNS,
            total,
            *build_interval_columns(total),
            _MARGIN_COLUMN,
            *margin_columns.values(),
            Column("confounded_with", "Confounded with", shown=False),
            Column("group", "Better given within", shown=False),
        ),
        "A margin is half the width of the 95% interval, as a share of the total. The end uses with at least "
        f"{LARGE_SHARE:.0%} of the energy are listed. The margins with more evidence are rough forecasts.",
        *(
            _describe_members(labels, label, members)
            for label, members in groups[["label", "members"]].to_numpy()
        ),
    )


TABLE_SPECS = (
    TableSpec(
        "precision", "Precision", Section.SUMMARY, build_precision_table, disclosure_scope=END_USE_SUMS
    ),
)
