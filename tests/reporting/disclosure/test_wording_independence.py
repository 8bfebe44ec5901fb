"""Suppression must depend on declarations, and never on the wording of titles, labels or notes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from msgspec import structs

from recs_desktop import study
from recs_desktop.export.report.contents import build_report
from recs_desktop.export.report.elements import ReportFigure, ReportTable
from recs_desktop.inference import convergence
from recs_desktop.models.registry import MODELS
from recs_desktop.reporting.checks.check_result import CheckResult, CheckStatus
from recs_desktop.reporting.checks.checklist import STEPS
from recs_desktop.reporting.checks.data_steps import check_residual_end_use
from recs_desktop.reporting.disclosure import release
from recs_desktop.reporting.disclosure.redaction import Redactor
from recs_desktop.reporting.registry import (
    TABLE_REGISTRY,
    get_rated_table,
    iter_exported_tables,
    resolve_selections,
)
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.reporting.summary.rating import RATING_STEPS, compute_rating
from recs_desktop.schema.issues import ValidationIssue
from recs_desktop.specification import Reporting, Specification
from recs_desktop.tables.disclosure_scope import END_USE_SUMS, FIT_STATISTICS
from recs_desktop.tables.quotation import Quotation
from recs_desktop.tables.table import Column, create_table
from tests.export.selections import select_all_sections
from tests.studies import FAST_SAMPLING, build_test_datasets, fit_study, simulate_small_frame

SMALL_CELL = "Mobile home · New England"
"""The cell of `simulate_small_frame(120)` that has fewer than three homes."""


def describe_report(run):
    """Return each element's type, each table's cells, and the number of notes under each table and figure."""
    return [
        (
            type(element),
            isinstance(element, ReportTable) and element.rows,
            isinstance(element, ReportTable | ReportFigure) and len(element.notes),
        )
        for element in build_report(select_all_sections(run), checks=False).elements
    ]


def test_suppression_and_the_report_do_not_depend_on_the_text_of_notes(monkeypatch):
    frame = simulate_small_frame(120).assign(x1=0.0, official_x1=0.0, zone=np.resize(["A", "B"], 120))
    frame.loc[frame.index[7], ["x1", "official_x1"]] = 7777.7, 6543.2
    run = fit_study(frame.assign(cost=0.5 * frame["x5"]), reporting=Reporting((("zone",),)))
    list(iter_exported_tables(run))
    expected_report = describe_report(run)
    expected_tables = [exported.table.data for exported in release.iter_released_tables(run)]
    assert any("W" in row for _, rows, _ in expected_report if rows for row in rows)

    tables = {
        key: replace(table, notes=tuple(f"Lorem {key[1]} {'z' * index}" for index in range(len(table.notes))))
        for key, table in run.tables.items()
    }
    monkeypatch.setattr(release, "WITHHELD_NOTE", "Ipsum")
    reworded = replace(run, tables=tables)
    for actual, expected in zip(release.iter_released_tables(reworded), expected_tables, strict=True):
        pd.testing.assert_frame_equal(actual.table.data, expected)
    assert describe_report(reworded) == expected_report


def simulate_single_owner():
    """One home has x1, with a total large enough for the findings to quote."""
    frame = simulate_small_frame(120).assign(x1=0.0)
    frame.loc[frame.index[7], "x1"] = 777777.7
    frame.loc[frame.index[7], "y"] += 777777.7
    return frame


def build_run_with_single_owner():
    return fit_study(simulate_single_owner())


def test_quotations_are_redacted_whatever_their_wording():
    run = build_run_with_single_owner()
    context = TableContext(run, "Electricity")
    # The single owner's end use, and the one that is suppressed to complement it.
    secret_labels = {"x1", "x3"}
    for key in ("findings", "summary"):
        table = get_rated_table(TABLE_REGISTRY[key], context)
        # The nonsense has no label, digit or full stop for a pattern to match.
        quotations = [
            Quotation(
                f"lorem {'secret' if secret_labels & {*quotation.labels} else 'public'}", quotation.labels
            )
            for quotation in table.quotations
        ]
        texts = tuple(quotation.text for quotation in quotations)
        assert set(texts) == {"lorem secret", "lorem public"}
        reworded = create_table(
            "Ipsum", pd.DataFrame({"text": texts}), [Column("text", "Text")], *texts, quotations=quotations
        )
        actual = release.apply_suppression(reworded, context, END_USE_SUMS)
        for released_texts in (actual.notes, actual.data["text"].tolist()):
            assert "lorem secret" not in released_texts
            assert "lorem public" in released_texts
        assert actual.quotations == ()


def test_rating_reasons_are_redacted_whatever_their_wording(monkeypatch):
    run = replace(build_run_with_single_owner(), tables={})
    context = TableContext(run, "Electricity")
    check_result = CheckResult(
        CheckStatus.WARNING, "lorem secret", "", quoted_labels=(context.dataset.fuel.labels[0],)
    )
    monkeypatch.setitem(STEPS, RATING_STEPS[1], lambda _: check_result)
    assert "lorem secret" in [reason.text for reason in compute_rating(context).reasons]
    assert "lorem secret" not in [reason.text for reason in release.get_released_rating(context).reasons]


def test_parameters_are_suppressed_whatever_their_labels():
    context = TableContext(build_run_with_single_owner(), "Electricity")
    table = get_rated_table(TABLE_REGISTRY["parameters"], context)
    reworded = replace(table, data=table.data.assign(label="Lorem"))
    actual = release.apply_suppression(reworded, context, FIT_STATISTICS).data.set_index("parameter")["mean"]
    assert actual.loc[["beta[1]"]].isna().all()
    assert actual.loc[["beta[2]"]].notna().all()


def test_the_share_of_a_suppressed_residual_is_redacted():
    context = TableContext(fit_study(simulate_small_frame(120)), "Electricity")
    fuel = context.dataset.fuel
    check_result = check_residual_end_use(context)
    quotations = get_rated_table(TABLE_REGISTRY["trust"], context).quotations
    redactor = Redactor([fuel.labels[fuel.unknown_index]], quotations)
    assert "%" in check_result.finding
    assert "%" not in redactor.redact_text(check_result.finding)


def test_released_tables_hold_no_quotations():
    context = TableContext(build_run_with_single_owner(), "Electricity")
    assert get_rated_table(TABLE_REGISTRY["findings"], context).quotations
    assert not any(exported.table.quotations for exported in release.iter_released_tables(context.run))


def replace_wording(table):
    """Replace the title, the headings, the notes and every text cell but the keys."""
    text_keys = [
        column.key
        for column in table.columns
        if column.decimals is None and column.key not in ("end_use", "parameter")
    ]
    return replace(
        table,
        title="Lorem",
        columns=tuple(structs.replace(column, label="Ipsum") for column in table.columns),
        data=table.data.assign(**dict.fromkeys(text_keys, "Dolor")),
        notes=("Sit",),
    )


@pytest.fixture(scope="module")
def single_owner_context():
    frame = simulate_small_frame(120).assign(x1=0.0, official_x1=0.0)
    frame.loc[frame.index[7], "x1"] = 7777.7
    return TableContext(fit_study(frame, ("II", "IV")), "Electricity")


@pytest.mark.parametrize(
    ("key", "selections", "column", "expected"),
    [
        ("correlations", {}, "label", {"x1"}),
        ("sensitivity_totals", {"model": "II"}, "label", {"x1"}),
        ("likelihood_ratio", {"model": "II"}, "nested", {"β of x1 at 1"}),
        ("stepwise", {"model": "II"}, "change", {"Free x1"}),
        ("sensitivity", {"model": "II", "output": "x1"}, "label", {"x1", "x2", "x3", "x4", "x5"}),
        ("convergence", {"model": "IV"}, "label", {"x1", "Having x1", "More x1", SMALL_CELL}),
    ],
)
def test_fit_statistics_are_suppressed_whatever_their_wording(
    single_owner_context, key, selections, column, expected
):
    context = resolve_selections(TABLE_REGISTRY[key], replace(single_owner_context, selections=selections))
    table = get_rated_table(TABLE_REGISTRY[key], context)
    cells = release.compute_suppressed_cells(replace_wording(table), context, FIT_STATISTICS)
    assert set(table.data[column][cells.all(axis=1)]) == expected


@pytest.mark.parametrize(("parameter_index", "is_redacted"), [(0, True), (1, False)])
def test_convergence_messages_are_redacted_only_for_a_suppressed_parameter(
    monkeypatch, parameter_index, is_redacted
):
    def compute_diagnostics(fit, progress):
        is_worst = np.arange(len(fit.draws_by_parameter)) == parameter_index
        ess = np.where(is_worst, 137.0, 1000.0)
        return convergence.ConvergenceDiagnostics(np.where(is_worst, 1.987, 1.0), ess, ess)

    monkeypatch.setattr(convergence, "compute_convergence_diagnostics", compute_diagnostics)
    monkeypatch.setattr(convergence, "list_parameter_labels", lambda fit: ["Lorem"] * 100)
    run = study.run_study(
        build_test_datasets(simulate_single_owner()), Specification(("II",), sampling=FAST_SAMPLING)
    )
    for key in ("findings", "trust", "settings", "convergence"):
        table = release.get_released_table(TABLE_REGISTRY[key], TableContext(run, "Electricity"))
        texts = [*table.warnings, *table.notes, *(reason.text for reason in table.rating.reasons)]
        text = " ".join([*texts, table.data.select_dtypes(exclude="number").to_csv()])
        assert "did not converge" in text
        assert [value not in text for value in ("R-hat 1.987", "only 137")] == [is_redacted] * 2, key


def test_data_warnings_are_redacted_whatever_their_wording():
    (dataset,) = build_test_datasets(simulate_single_owner())
    warnings = (
        ValidationIssue("lorem secret", casts_doubt=True, quoted_column="x1"),
        ValidationIssue("lorem public", casts_doubt=True, quoted_column="official_x1"),
    )
    run = study.run_study(
        [replace(dataset, data_warnings=warnings)], Specification(("I",), sampling=FAST_SAMPLING)
    )
    for key in ("data_remarks", "trust"):
        text = release.get_released_table(TABLE_REGISTRY[key], TableContext(run, "Electricity")).data.to_csv()
        assert "lorem secret" not in text
        assert "lorem public" in text


def test_a_models_note_on_a_suppressed_residual_is_redacted_whatever_its_wording(monkeypatch):
    frame = simulate_small_frame(120).assign(x5=0.0)
    frame.loc[frame.index[7], "x5"] = 777.7
    monkeypatch.setattr(MODELS["III"], "describe_calibrated_values", lambda *_: ("lorem secret",))
    context = TableContext(fit_study(frame, ("III",)), "Electricity")
    assert "lorem secret" in " ".join(get_rated_table(TABLE_REGISTRY["national"], context).notes)
    assert "lorem secret" not in " ".join(
        release.get_released_table(TABLE_REGISTRY["national"], context).notes
    )


def test_findings_are_withheld_beside_another_run_whatever_their_wording():
    data = pd.DataFrame({"topic": ["Lorem"], "finding": ["ipsum secret"]})
    table = create_table("Dolor", data, [Column("topic", "Topic"), Column("finding", "Finding")])
    actual = release.suppress_all_sums(table, "Findings", END_USE_SUMS)
    assert actual.data.to_numpy().tolist() == [["Lorem", "Withheld."]]
