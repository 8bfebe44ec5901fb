import re
import zipfile

import numpy as np
import openpyxl
import pytest

from recs_desktop.export.publication import write_publication
from recs_desktop.specification import Reporting
from tests.export.runs import CONVERGENCE_WARNING, build_homes, fit_unconverged_run
from tests.studies import build_result_table, fit_study, simulate_small_frame

SHEETS = {"total": "Totals", "average": "Per home", "user_average": "Per user", "share": "Shares"}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("publication") / "tables.xlsx"
    write_publication(fit_unconverged_run(), path)
    return path


def read_cells(path, name):
    """By level and end use."""
    sheet = openpyxl.load_workbook(path)[name]
    header, *rows = sheet.iter_rows(min_row=sheet[sheet.freeze_panes].row - 1, values_only=True)
    return {
        (row[0], label.strip()): value
        for row in rows
        for label, value in zip(header[1:], row[1:], strict=True)
    }


def get_breakdown(measure):
    return build_result_table(fit_unconverged_run(), "breakdown_table", by="ZONE", measure=measure).data


@pytest.mark.parametrize("measure", SHEETS)
def test_cells_and_their_rses_match_the_breakdown_or_hold_its_flag(path, measure):
    estimates = read_cells(path, SHEETS[measure])
    rses = read_cells(path, f"{SHEETS[measure]} RSE")
    scales = []
    for row, total_flag in zip(
        get_breakdown(measure).itertuples(), get_breakdown("total")["flag"], strict=True
    ):
        cell_key = row.level_label, row.label
        if flag := row.flag or total_flag:
            assert estimates[cell_key] == rses[cell_key] == flag
        else:
            assert rses[cell_key] == pytest.approx(row.rse)
            scales.append(np.log10(row.estimate / estimates[cell_key]))
    assert scales == pytest.approx([round(scales[0])] * len(scales), abs=1e-9)
    assert (estimates["B", "Pools"], estimates["C", "Pools"]) == ("Q", "N")


def test_levels_add_up_to_all_homes(path):
    totals = read_cells(path, "Totals")
    levels = sum(totals[zone, "All end uses"] for zone in ("=A1", "B", "C"))
    assert levels == pytest.approx(totals["All homes", "All end uses"])


def test_a_suppressed_number_is_nowhere_in_the_file_charts_included(path):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    assert sum("charts/chart" in name for name in parts) == 2
    stored = np.array(re.findall(r"v>([\d.]+(?:E-?\d+)?)<", "".join(parts.values())), dtype=float)

    def is_stored(value):
        """In any power of ten."""
        powers = np.log10(stored[stored > 0] / value)
        return (np.abs(powers - powers.round()) < 1e-10).any()

    for measure in SHEETS:
        rows = get_breakdown(measure).set_index(["level", "label"])[["estimate", "rse"]]
        assert all(map(is_stored, rows.loc["=A1", "Pools"]))
        assert not any(map(is_stored, rows.loc["B", "Pools"]))


def test_every_sheet_names_the_primary_model_and_its_failed_checks(path):
    for sheet in openpyxl.load_workbook(path):
        assert "Model II, the primary model" in sheet["A2"].value
        assert sheet["A3"].value.startswith("Quality rating: checks failed")
        assert CONVERGENCE_WARNING in [cell.value for cell in sheet["A"][:5]]
        assert not any(cell.data_type == "f" for row in sheet for cell in row)


def test_the_rules_are_adjustable_and_no_breakdown_is_needed(tmp_path):
    write_publication(
        fit_unconverged_run().with_reporting(Reporting(min_cases=200)), tmp_path / "strict.xlsx"
    )
    totals = read_cells(tmp_path / "strict.xlsx", "Totals")
    assert totals["All homes", "Pools"] == "Q"
    assert totals["All homes", "All end uses"] > 0


def test_each_printed_page_of_a_wide_sheet_has_its_full_title_and_notes(tmp_path):
    run = fit_study(simulate_small_frame(end_use_count=25), reporting=Reporting(breakdowns=(("TYPEHUQ",),)))
    write_publication(run, tmp_path / "wide.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "wide.xlsx")["Totals"]
    breaks = [page_break.id for page_break in sheet.col_breaks.brk]
    assert len(breaks) >= 2
    for row, expected_text in ((1, "Electricity by end use"), (sheet.max_row, "RSEs cover")):
        assert [cell.column - 1 for cell in sheet[row] if expected_text in (cell.value or "")] == [1, *breaks]
    assert not any(
        span.min_col <= break_index < span.max_col
        for span in sheet.merged_cells.ranges
        for break_index in breaks
    )
    assert "Housing type" in [cell.value for cell in sheet["A"]]


def test_households_and_appliances_are_the_weighted_homes(path):
    homes = build_homes()
    zone = homes[homes["ZONE"] == "=A1"]
    for name in SHEETS.values():
        assert read_cells(path, name)["=A1", "Households"] == pytest.approx(zone["NWEIGHT"].sum())
    rows = list(openpyxl.load_workbook(path)["Appliances"].values)
    start = [row[0] for row in rows].index("All homes")
    owners, saturation = next(row for row in rows[start:] if row[0] == "Pools")[1:3]
    assert owners == pytest.approx(homes["NWEIGHT"] @ (homes["x4"] > 0))
    assert saturation == pytest.approx(100 * owners / homes["NWEIGHT"].sum())
