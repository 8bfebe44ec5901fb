import re

import pytest

from recs_desktop.cli import main
from recs_desktop.export.report.contents import build_report
from recs_desktop.export.report.elements import Heading, ReportTable, Text
from recs_desktop.export.report.pdf import write_report
from tests.export.selections import select_all_sections
from tests.studies import build_result_table, fit_study, simulate_small_frame


@pytest.fixture(scope="module")
def frame():
    """The estimates of x2 are three times too high, and no home has x4."""
    data = simulate_small_frame()
    return data.assign(x2=3 * data["x2"], x4=0.0)


@pytest.fixture(scope="module")
def run(frame):
    return fit_study(frame, ("II",))


def test_the_default_report_is_short_and_has_no_appendix(run, tmp_path):
    elements = build_report(run).elements
    headings = [element.text for element in elements if isinstance(element, Heading) and element.level == 2]
    assert headings == ["1. Findings", "2. Main totals"]
    write_report(run, tmp_path / "report.pdf")
    assert 1 <= len(re.findall(rb"/Type /Page\b", (tmp_path / "report.pdf").read_bytes())) <= 4


def test_the_findings_name_the_end_use_that_calibration_moved_most(run):
    texts = (element for element in build_report(run).elements if isinstance(element, Text))
    finding = next(element.text for element in texts if element.lead == "Largest changes.")
    assert re.search(r"most for x2 \(from [\d,.]+ down to ", finding)


def test_no_table_is_empty_or_has_a_row_of_zeros(run):
    assert (
        build_result_table(run, "national").data.query("end_use == 'x4' and method == 'II'")["estimate"] == 0
    ).all()
    elements = build_report(select_all_sections(run), checks=False).elements
    tables = [element for element in elements if isinstance(element, ReportTable)]
    assert all(table.rows for table in tables)
    assert all(row[0] != "x4" for table in tables if "totals" in table.caption for row in table.rows)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--report"], (False, False)),
        (["--appendices"], (True, False)),
        (["--report", "--all"], (True, True)),
    ],
)
def test_the_commands_options_choose_the_sections(frame, options, expected, tmp_path):
    frame.to_csv(data := tmp_path / "homes.csv", index=False)
    assert (
        main(["run", str(data), "--models", "II", "--no-figures", "--out", str(tmp_path / "out"), *options])
        == 0
    )
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert ("Appendix B. Method" in page, ". Appliances" in page) == expected
