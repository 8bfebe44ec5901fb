import zipfile

import openpyxl
import pytest

from recs_desktop.core.errors import UserError
from recs_desktop.export import workbook
from recs_desktop.export.workbook import write_workbook
from tests.export.runs import (
    CONVERGENCE_WARNING,
    LABELS,
    SIMULATED_WARNING,
    fit_base_run,
    fit_unconverged_run,
)
from tests.export.selections import ALL_RESULTS
from tests.studies import build_result_table


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("workbook") / "results.xlsx"
    write_workbook(fit_unconverged_run(), path, ALL_RESULTS)
    return path


@pytest.fixture(scope="module")
def results_workbook(path):
    return openpyxl.load_workbook(path)


def read_table_rows(sheet):
    """Return the header, which is the last frozen row, and the rows below it."""
    header, *rows = sheet.iter_rows(min_row=sheet[sheet.freeze_panes].row - 1, values_only=True)
    return header, rows


def test_it_opens_on_the_summary_with_its_quality_rating(results_workbook):
    summary = results_workbook.active
    expected = build_result_table(fit_unconverged_run(), "summary")
    rows = {row[0]: row for row in summary.values}
    assert summary.title == "Summary"
    assert summary["A3"].value.startswith("Quality rating: checks failed")
    assert expected.title in rows
    for row in expected.data.itertuples():
        written = next(cells for label, cells in rows.items() if label and label.strip() == row.label)
        assert written[1] * expected.get_column("estimate").scale == pytest.approx(row.estimate)


def test_the_contents_are_grouped_and_link_to_every_sheet(results_workbook):
    contents = results_workbook["Contents"]
    assert ("Primary model", "Model II") in [row[:2] for row in contents.values]
    targets = [cell.hyperlink.location for cell in contents["A"] if cell.hyperlink]
    assert sorted(targets) == sorted(f"'{name}'!A1" for name in results_workbook.sheetnames[2:])
    bands = [cell.value for cell in contents["A"][5:] if cell.value and not cell.hyperlink]
    assert {"Totals", "Breakdowns"} <= set(bands)
    assert len(bands) == len(set(bands))


def test_every_sheet_carries_the_warnings(results_workbook):
    for sheet in results_workbook:
        assert {SIMULATED_WARNING, CONVERGENCE_WARNING} <= {
            cell.value for row in sheet[1:6] for cell in row
        } or sheet.title.endswith(" I")


def test_numbers_are_unrounded_numbers_under_their_unit(results_workbook):
    national = build_result_table(fit_unconverged_run(), "national")
    column = national.get_column("estimate")
    (header, rows) = read_table_rows(results_workbook["Every method"])
    index = header.index(f"Estimate\n({column.unit})")
    written = [row[index] * column.scale for row in rows[: len(national.data)]]
    assert written == pytest.approx(national.data["estimate"].tolist(), rel=1e-14)
    assert set(national.notes) <= {row[0] for row in rows}


def test_labels_stay_text(results_workbook, path):
    assert [row[1].strip() for row in read_table_rows(results_workbook["Priors"])[1][:5]] == list(LABELS)
    with zipfile.ZipFile(path) as archive:
        assert not any(b"<f>" in archive.read(name) for name in archive.namelist())


def test_curves_over_one_grid_get_a_column_each(results_workbook):
    long = build_result_table(fit_unconverged_run(), "replicated_densities", model="II", quantity="bill")
    header, rows = read_table_rows(results_workbook["Replicate densities bill"])
    seventh = long.data[long.data["line"] == 7]["density"] / long.get_column("density").scale
    index = next(index for index, heading in enumerate(header) if heading.startswith("Replicates 7\n"))
    assert [row[index] for row in rows if row[0] == "II"] == pytest.approx(seventh.tolist())


def test_a_large_workbook_is_streamed_with_the_same_cells(results_workbook, tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "_STREAMING_CELL_THRESHOLD", 0)
    write_workbook(fit_unconverged_run(), tmp_path / "streamed.xlsx", ALL_RESULTS)
    streamed = openpyxl.load_workbook(tmp_path / "streamed.xlsx")
    assert all(list(sheet.values) == list(streamed[sheet.title].values) for sheet in results_workbook)
    assert [file.name for file in tmp_path.iterdir()] == ["streamed.xlsx"]


def test_too_many_rows_are_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_TABLE_ROWS", 100)
    with pytest.raises(UserError, match=r"rows.*CSV"):
        write_workbook(fit_base_run(), tmp_path / "long.xlsx", ALL_RESULTS)
    assert not list(tmp_path.iterdir())
