"""The report's appendices: data, method and diagnostics."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from recs_desktop.export.metadata import list_run_data_warnings
from recs_desktop.export.report.context import ReportContext
from recs_desktop.export.report.elements import Heading, ReportElement, ReportTable, Text
from recs_desktop.reporting.checks.check_result import CheckStatus
from recs_desktop.tables.table import Table

_DIFFERENCE_KEYS = ("label", "official", "estimate", "lower_95", "upper_95", "relative", "beyond")


def build_data_section(context: ReportContext) -> Iterator[ReportElement]:
    yield from context.get_paragraphs("data")
    for key in ("data_exclusions", "data_joins"):
        yield from map(context.build_table, context.find_tables(context.fuels[0], key))
    for fuel in context.fuels:
        yield from map(context.build_table, context.find_labeled_tables(fuel, "data_summary"))
        for status_table in context.find_labeled_tables(fuel, "data_kinds"):
            yield context.build_table(
                replace(status_table, data=status_table.data[status_table.data["homes"] > 0])
            )
    if data_warnings := list_run_data_warnings(context.run):
        yield Heading("Data warnings", 3)
        yield from map(Text, data_warnings)


def build_method_section(context: ReportContext, lock_statement: str) -> Iterator[ReportElement]:
    yield from context.get_paragraphs("method")
    for table in context.find_tables(context.fuels[0], "engineering_assumptions"):
        changed = table.data[table.data["changed"] != ""]
        yield from context.get_paragraphs("changed_assumptions" if len(changed) else "default_assumptions")
        if len(changed):
            keys = ("group", "label", "value", "default", "unit")
            yield context.build_table(replace(table, data=changed, notes=()), keys)
    first_descriptions: dict[str, list[str]] = {}
    for fuel in context.fuels:
        yield from context.build_fuel_heading(fuel)
        for table in context.find_tables(fuel, "models"):
            for model, rows in table.data.groupby("model", sort=False):
                sentences = rows["statement"].tolist()
                if first_descriptions.setdefault(model, sentences) is not sentences:
                    new_sentences = [
                        sentence for sentence in sentences if sentence not in first_descriptions[model]
                    ]
                    sentences = [
                        *new_sentences,
                        f"{'Otherwise as' if new_sentences else 'As'} for {context.fuels[0]}.",
                    ]
                yield Text(" ".join(sentences), lead=f"{model}.")
        yield from (
            _build_priors_table(context, table) for table in context.find_labeled_tables(fuel, "priors")
        )
    yield from _build_reproduction_section(context, lock_statement)


def _build_priors_table(context: ReportContext, priors: Table) -> ReportTable:
    """Tabulate the priors. The end uses with the most common prior share one row."""
    numeric_keys = [column.key for column in priors.columns if column.decimals is not None]
    prior_ids = priors.data.groupby(numeric_keys, sort=False, dropna=False).ngroup()
    rows = priors.data
    is_most_common = prior_ids == prior_ids.mode()[0]
    if is_most_common.sum() > 3:
        label = f"Each of the {is_most_common.sum()} {'end uses' if is_most_common.all() else 'others'}"
        rows = pd.concat([rows[~is_most_common], rows[is_most_common].head(1).assign(label=label)])
    return context.build_table(replace(priors, data=rows), ["label", *numeric_keys])


def _build_reproduction_section(context: ReportContext, lock_statement: str) -> Iterator[ReportElement]:
    run = context.run
    yield Heading("How to reproduce it", 3)
    yield Text(lock_statement or context.get_paragraphs("no_lock")[0].text, lead="Pre-registration.")
    yield from context.get_paragraphs("reproduce")
    data_arguments = [] if run.provenance.simulated else [shlex.quote(run.provenance.source)]
    options = f"--spec study.toml --seed {run.specification.sampling.seed} --report --out results"
    yield Text(" ".join(["recs-desktop run", *data_arguments, options]), "code")
    if run.provenance.simulated:
        yield from context.get_paragraphs("reproduce_simulated")
    settings_tables = [
        table for fuel in context.fuels for table in context.find_labeled_tables(fuel, "settings")
    ]
    for index, table in enumerate(settings_tables):
        is_different = ~table.data["value"].isin(settings_tables[0].data["value"])
        yield context.build_table(
            replace(table, title=f"{table.title}, where they differ", data=table.data[is_different])
            if index
            else table
        )
    yield replace(context.get_paragraphs("reference")[0], lead="Reference.")


def build_diagnostics_section(context: ReportContext, checks: bool) -> Iterator[ReportElement]:
    yield from context.get_paragraphs("checks" if checks else "no_checks")
    for fuel in context.fuels:
        yield from context.build_fuel_heading(fuel)
        for table in context.find_tables(fuel, "findings"):
            rows = table.data[table.data["topic"].isin(["Corrections", "Uncertainty", "Convergence"])]
            yield from (Text(text, lead=f"{topic}.") for topic, text in rows.to_numpy())
        for table in context.find_labeled_tables(fuel, "checklist") if checks else ():
            # The table's notes advise the analyst, so the report replaces them.
            yield context.build_table(
                replace(table, notes=(_summarize_checklist(table),), suppression_note=""),
                ("step", "status", "finding"),
            )
        for table in context.find_labeled_tables(fuel, "beta"):
            yield from context.build_figures(table)
        if len(context.run.provenance.fuels[fuel].models) > 1:
            for table in context.find_tables(fuel, "national_table"):
                # The first note describes the intervals, which are omitted to fit the page.
                keys = [column.key for column in table.columns if not column.role]
                yield context.build_table(table.drop_note(0), keys)
            yield from map(
                context.build_table, context.find_labeled_tables(fuel, "comparison") if checks else ()
            )
        for table in context.find_labeled_tables(fuel, "differences"):
            notes = (context.get_paragraphs("official")[0].text, *table.notes)
            yield context.build_table(
                replace(context.select_primary_rows(fuel, table), notes=notes), _DIFFERENCE_KEYS
            )


def _summarize_checklist(checklist: Table) -> str:
    passed_count = (checklist.data["status"] == CheckStatus.PASSED).sum()
    return f"The primary model passed {passed_count} of the {len(checklist.data)} steps."
