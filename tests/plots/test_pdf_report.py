import re
import shutil
import subprocess
from html import unescape

import numpy as np
import pytest

from recs_desktop.core.progress import Cancelled, Progress
from recs_desktop.export.report import pdf
from recs_desktop.export.report.contents import build_report
from recs_desktop.export.report.elements import Heading, Report, ReportFigure, ReportTable, Text
from recs_desktop.export.report.pdf import write_report
from recs_desktop.models.priors import Priors
from recs_desktop.project.project import Project, SavedRun
from recs_desktop.project.sharing import remove_household_data
from recs_desktop.specification import Reporting
from recs_desktop.tables.quality_rating import get_check_label
from recs_desktop.tables.table import format_value
from tests.export.runs import (
    CONVERGENCE_WARNING,
    FIRST_ID,
    SIMULATED_WARNING,
    build_homes,
    fit_base_run,
    fit_unconverged_run,
)
from tests.export.selections import select_all_sections
from tests.processes import TIMEOUT_SECONDS
from tests.studies import build_result_table, fit_study, simulate_small_frame

LOCK = "This run followed the specification locked on 1 May <2030>."


def read_pdf_pages(path):
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not installed")
    text = subprocess.check_output(
        ["pdftotext", "-layout", path, "-"], timeout=TIMEOUT_SECONDS, encoding="utf-8"
    )
    return [" ".join(page.split()) for page in text.split("\f")[:-1]]


def read_report_text(path):
    if path.suffix == ".pdf":
        return " ".join(read_pdf_pages(path))
    return unescape(re.sub(r"<[^>]*>", " ", path.read_text("utf-8")))


@pytest.mark.parametrize("suffix", ["html", "pdf"])
def test_the_report_has_results_and_provenance_but_no_household_values(tmp_path, suffix):
    run = fit_unconverged_run()
    path = tmp_path / f"report.{suffix}"
    write_report(select_all_sections(run), path, lock_statement=LOCK, checks=False)
    text = read_report_text(path)
    national = build_result_table(run, "national")
    estimate = national.data.query("method == 'II'")["estimate"].iloc[0]
    expected = [
        SIMULATED_WARNING,
        CONVERGENCE_WARNING,
        LOCK,
        "Primary model: Model II",
        "=1+1",
        "<b>x</b>",
        "recs-desktop run",
    ]
    expected += [
        format_value(estimate, national.get_column("estimate")),
        "Kinds of home",
        "Priors by end use",
    ]
    assert [phrase for phrase in expected if phrase not in text] == []
    assert run.provenance.fuels["Electricity"].data_hash in text
    assert str(FIRST_ID) not in text
    assert f"{build_homes()['y'].max():,.0f}" not in text


def test_the_page_needs_no_other_file(tmp_path):
    write_report(select_all_sections(fit_base_run()), tmp_path / "report.html", checks=False)
    page = (tmp_path / "report.html").read_text("utf-8")
    addresses = re.findall(r'(?:src|href)="(.{5})', page)
    assert set(addresses) == {"data:", "#part"}
    assert not re.search(r"<script|<link|@import|url\(", page)


def test_a_long_table_continues_over_pages_with_every_row(tmp_path):
    data = simulate_small_frame(400, end_use_count=5)
    extra = np.random.default_rng(0).gamma(2, 5, (len(data), 75))
    data = data.join(data[[]].assign(**{f"x{k + 6}": column for k, column in enumerate(extra.T)}))
    run = fit_study(data)
    write_report(select_all_sections(run), tmp_path / "report.pdf", checks=False)
    pages = read_pdf_pages(tmp_path / "report.pdf")
    assert any(re.search(r"Electricity by end use: survey totals, continued", page) for page in pages)
    totals = build_result_table(run, "end_uses")
    text = " ".join(pages)
    for row in totals.data.itertuples():
        assert f"{row.label} {format_value(row.estimate, totals.get_column('estimate'))} " in text
    assert all(f"Page {number} of {len(pages)}" in page for number, page in enumerate(pages, 1))


def test_the_priors_are_those_that_were_used():
    run = fit_study(
        simulate_small_frame(end_use_count=7),
        priors={"Electricity": Priors({"x2": {"mean": 1.37, "sd": 0.11}})},
    )
    report_tables = [
        element
        for element in build_report(select_all_sections(run), checks=False).elements
        if isinstance(element, ReportTable)
    ]
    rows = next(report_table for report_table in report_tables if "Priors" in report_table.caption).rows
    assert [row[1:3] for row in rows] == [("1.37", "0.11"), ("1.00", "1.00"), ("1.00", "0.25")]
    assert rows[-1][0] == "Each of the 5 others"


def test_a_copy_without_household_data_gives_the_same_report():
    def list_elements(run):
        elements = build_report(select_all_sections(run), checks=False).elements
        return [element.caption if isinstance(element, ReportFigure) else element for element in elements]

    full = list_elements(fit_base_run())
    project = Project(None, fit_base_run().specification, (SavedRun(fit_base_run(), "Run 1"),))
    assert list_elements(remove_household_data(project).latest_run) == full


def test_a_cancelled_report_leaves_no_file(tmp_path):
    def cancel_when_writing(update):
        if update.stage == "Writing the report":
            progress.cancelled.set()

    progress = Progress(cancel_when_writing)
    with pytest.raises(Cancelled):
        write_report(
            select_all_sections(fit_base_run()), tmp_path / "report.pdf", checks=False, progress=progress
        )
    assert not list(tmp_path.iterdir())


def test_the_checklist_is_that_of_the_primary_model():
    run = fit_base_run()
    report_table = next(
        element
        for element in build_report(select_all_sections(run)).elements
        if isinstance(element, ReportTable) and "Checklist" in element.caption
    )
    expected = build_result_table(run, "checklist", model="II").data
    expected_rows = expected[["step", "status"]].map(get_check_label).itertuples(index=False, name=None)
    assert [row[:2] for row in report_table.rows] == list(expected_rows)


def test_the_first_page_has_the_title_author_and_rating_whichever_sections_are_selected(tmp_path):
    reporting = Reporting(
        (("ZONE",),), title="Load <study>", author="Rates", sections=("method", "breakdowns")
    )
    run = fit_unconverged_run().with_reporting(reporting)
    write_report(select_all_sections(run), tmp_path / "report.pdf")
    first = read_pdf_pages(tmp_path / "report.pdf")[0]
    assert first.startswith("Load <study> Rates ·")
    assert "Quality rating: checks failed. Do not use these totals." in first
    headings = [
        element.text
        for element in build_report(select_all_sections(run)).elements
        if getattr(element, "level", 0) == 2
    ]
    assert headings == ["1. Breakdowns", "Appendix A. Method"]


def test_consecutive_short_sections_fill_each_page(tmp_path, monkeypatch):
    elements = [Heading("Title", 1), Text("Opening."), Text("Second paragraph.")]
    for index in range(40):
        elements += [Heading(f"Section {index}", 3), Text("One sentence.")]
    monkeypatch.setattr(pdf, "build_report", lambda *args, **kwargs: Report("Title", "", elements, ""))
    write_report(select_all_sections(fit_base_run()), tmp_path / "report.pdf")
    pages = read_pdf_pages(tmp_path / "report.pdf")
    assert "Section 5 " in pages[0]
    assert "Section 39" in pages[-1] and len(pages) > 1


def test_a_breakdown_is_a_table_of_its_totals_and_flags():
    run = fit_base_run()
    report_tables = [
        element
        for element in build_report(select_all_sections(run), checks=False).elements
        if isinstance(element, ReportTable)
    ]
    report_table = next(report_table for report_table in report_tables if "by ZONE" in report_table.caption)
    cells = {
        (row[0], level): cell
        for row in report_table.rows
        for level, cell in zip(report_table.headings, row, strict=True)
    }
    totals = build_result_table(run, "breakdown_table", measure="total")
    for row in totals.data.itertuples():
        assert cells[row.label, row.level] == (
            row.flag or format_value(row.estimate, totals.get_column("estimate"))
        )


def test_no_font_is_under_eight_points_even_in_a_wide_table(tmp_path):
    if not shutil.which("pdftohtml"):
        pytest.skip("pdftohtml is not installed")
    levels = [f"Extraordinarily{letter}" for letter in "ABCDEFGHIJ"]
    run = fit_study(
        simulate_small_frame().assign(ZONE=np.resize(levels, 300)), reporting=Reporting((("ZONE",),))
    )
    write_report(select_all_sections(run), path := tmp_path / "report.pdf", checks=False)
    layout = subprocess.check_output(
        ["pdftohtml", "-xml", "-stdout", "-i", "-zoom", "3", path], timeout=TIMEOUT_SECONDS, encoding="utf-8"
    )
    assert min(map(int, re.findall(r'<fontspec [^>]*size="(\d+)"', layout))) >= 3 * 8
    assert all(level in " ".join(read_pdf_pages(path)) for level in levels)
