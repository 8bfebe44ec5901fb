import errno
import json
from dataclasses import replace
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import Cancelled, Progress
from recs_desktop.export import directory, workbook
from recs_desktop.export.directory import write_results
from recs_desktop.export.selection import ExportSelection
from tests.export.runs import (
    CONVERGENCE_WARNING,
    FIRST_ID,
    SIMULATED_WARNING,
    build_homes,
    fit_base_run,
    fit_unconverged_run,
)
from tests.export.selections import ALL_RESULTS

NATIONAL = "method,end_use,label,estimate,se_calibration,se_sampling,se,lower_50,upper_50,lower_95,upper_95"


def save_title(table, path):
    path.write_text(table.title, "utf-8")


def read_directory(directory):
    return {p.relative_to(directory).as_posix(): p.is_file() and p.read_bytes() for p in directory.rglob("*")}


def fit_model_ii_run():
    return fit_base_run(("II",))


def test_the_files_keep_their_contract(tmp_path):
    assert write_results(fit_base_run(), tmp_path, ALL_RESULTS, save_figure=save_title) == []
    assert (tmp_path / "national.csv").read_text("utf-8").splitlines()[0] == f"{NATIONAL},trust,warning"
    national = pd.read_csv(tmp_path / "national.csv")
    data = build_homes()
    assert national.query("method == 'II'")["estimate"].sum() == pytest.approx(data["NWEIGHT"] @ data["y"])
    assert {f"figures/beta.{suffix}" for suffix in ("png", "svg", "pdf")} <= read_directory(tmp_path).keys()
    manifest = json.loads((tmp_path / "run.json").read_bytes())
    assert (manifest["headline_model"], manifest["settings"]["sampling"]["draws"]) == ("II", 200)
    assert manifest["models"]["II"]["sampling_seconds"] > 0


def test_warnings_are_written_to_the_csv_files_and_the_manifest(tmp_path):
    write_results(fit_unconverged_run(), tmp_path, ALL_RESULTS)
    for path in tmp_path.glob("*.csv"):
        assert pd.read_csv(path)["warning"].str.contains(SIMULATED_WARNING).all()
    national = pd.read_csv(tmp_path / "national.csv")
    assert list(national) == [*NATIONAL.split(","), "trust", "warning"]
    assert CONVERGENCE_WARNING in national["warning"][0]
    assert set(national["trust"]) == {"unsound"}
    manifest = json.loads((tmp_path / "run.json").read_bytes())
    assert manifest["trust"]["level"] == "unsound"
    assert CONVERGENCE_WARNING in manifest["trust"]["reasons"][0]
    assert (manifest["converged"], manifest["warnings"]) == (False, [SIMULATED_WARNING, CONVERGENCE_WARNING])


def test_the_default_export_has_the_main_tables_and_png_figures(tmp_path):
    write_results(fit_base_run(), tmp_path, save_figure=save_title)
    names = {name for name, content in read_directory(tmp_path).items() if content}
    tables = ("summary", "national", "breakdown", "appliances", "emissions", "parameters", "energy_balance")
    assert {f"{name}.csv" for name in tables} | {"figures/summary.png", "figures/beta.png"} <= names
    assert {Path(name).suffix for name in names} == {".csv", ".png", ".xlsx", ".json"}
    assert not names & {"correlations.csv", "figures/correlations-II.png", "beta.csv"}
    assert len(names) < 25


def test_the_fuels_share_the_sheets_of_the_default_workbook(tmp_path):
    write_results(fit_base_run(("II",), ("Electricity", "../Natural gas")), tmp_path)
    book = openpyxl.load_workbook(tmp_path / "results.xlsx")
    assert len(book.sheetnames) <= 13
    links = [cell.hyperlink.location for row in book["Contents"] for cell in row if cell.hyperlink]
    first, second = (link.partition("!")[2] for link in links if link.startswith("'Every method'"))
    sheet = book["Every method"]
    assert sheet[first].value.startswith("Electricity") and sheet[second].value.startswith("../Natural gas")
    assert sum(row[0] == "II" for row in sheet.values) == 10


def test_a_long_warning_is_in_full_in_the_first_row_only(tmp_path):
    write_results(fit_unconverged_run(), tmp_path)
    first, *others = pd.read_csv(tmp_path / "national.csv")["warning"]
    assert len(set(others)) == 1 and len(others[0]) < len(first)
    assert others[0].startswith(SIMULATED_WARNING) and others[0].endswith("(see the first row)")


def test_homes_are_written_only_when_included(tmp_path):
    def has_an_id():
        cells = (pd.read_csv(path, dtype=str).to_numpy() for path in tmp_path.glob("*.csv"))
        return any(str(FIRST_ID) in values for values in cells)

    write_results(fit_model_ii_run(), tmp_path, ExportSelection(included_keys=["homes"]))
    assert has_an_id()
    write_results(fit_model_ii_run(), tmp_path)
    assert not has_an_id()


def test_further_fuels_get_directories_and_share_the_workbook(tmp_path):
    write_results(fit_base_run(("II",), ("Electricity", "../Natural gas")), tmp_path, ALL_RESULTS)
    assert (tmp_path / "natural_gas" / "national.csv").is_file()
    assert {"Every method", "Gas · Every method"} <= set(
        openpyxl.load_workbook(tmp_path / "results.xlsx").sheetnames
    )
    write_results(fit_model_ii_run(), tmp_path)
    assert not (tmp_path / "natural_gas").exists()


def test_a_copy_without_household_data_writes_the_same_tables(tmp_path):
    write_results(fit_base_run(), tmp_path / "full", ALL_RESULTS)
    write_results(replace(fit_base_run(), calibrations={}), tmp_path / "copy", ALL_RESULTS)
    full, copy = (
        {name: content for name, content in read_directory(directory).items() if name.endswith(".csv")}
        for directory in (tmp_path / "full", tmp_path / "copy")
    )
    # This copy was not screened when it was made, so the homes in a cell of the balance cannot be counted.
    assert {name for name in full if full[name] != copy[name]} == {
        "energy_balance.csv",
        "energy_balance_grid.csv",
    }
    assert full.keys() == copy.keys()
    assert pd.read_csv(tmp_path / "copy" / "energy_balance.csv")["estimate"].isna().all()


def test_a_second_export_replaces_the_first_and_preserves_the_users_files(tmp_path):
    reused = tmp_path / "used"
    fresh = tmp_path / "fresh"
    write_results(fit_base_run(), reused, save_figure=save_title, extra_writers={"report.html": Path.touch})
    user_files = {"notes.csv": b"mine", "figures/mine.png": b"mine too"}
    for name, content in {**user_files, "national.csv": b"edited", "figures/beta.png": b"retouched"}.items():
        (reused / name).write_bytes(content)
    notices = write_results(fit_model_ii_run(), reused)
    write_results(fit_model_ii_run(), fresh)
    extra_files = {
        name: content
        for name, content in read_directory(reused).items()
        if content and not (fresh / name).exists()
    }
    assert extra_files == {
        **user_files,
        "set-aside/1/national.csv": b"edited",
        "set-aside/1/figures/beta.png": b"retouched",
    }
    assert not (reused / "report.html").exists()
    assert (reused / "national.csv").read_bytes() == (fresh / "national.csv").read_bytes()
    assert len(notices) == 2


def test_an_edited_manifest_cannot_reach_outside_the_directory(tmp_path):
    out = tmp_path / "out"
    outside = tmp_path / "outside.csv"
    write_results(fit_model_ii_run(), out)
    outside.write_bytes((out / "national.csv").read_bytes())
    manifest = json.loads((out / "run.json").read_bytes())
    manifest["files"] |= dict.fromkeys(["../outside.csv", str(outside)], manifest["files"]["national.csv"])
    (out / "run.json").write_text(json.dumps(manifest))
    write_results(fit_model_ii_run(), out)
    assert outside.exists()


def test_a_cancelled_export_leaves_no_directory(tmp_path):
    progress = Progress()
    with pytest.raises(Cancelled):
        write_results(
            fit_model_ii_run(),
            tmp_path / "a" / "b",
            save_figure=lambda *_: progress.cancelled.set(),
            progress=progress,
        )
    assert not list(tmp_path.iterdir())


def test_a_full_disk_or_a_locked_file_leaves_the_previous_export_intact(tmp_path, monkeypatch):
    write_results(fit_base_run(), tmp_path)
    before = read_directory(tmp_path)
    rename = Path.replace

    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def replace_unless_locked(source, target):
        if tmp_path / "results.xlsx" in (source, target):
            raise PermissionError(errno.EACCES, "Permission denied")
        return rename(source, target)

    with pytest.raises(UserError, match="No space"):
        write_results(fit_model_ii_run(), tmp_path, save_figure=raise_disk_full)
    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    with pytest.raises(UserError, match=r"results\.xlsx.*Close it"):
        write_results(fit_model_ii_run(), tmp_path)
    assert read_directory(tmp_path) == before


def test_a_table_too_long_for_excel_is_still_written_as_csv(tmp_path, monkeypatch):
    for module in (workbook, directory):
        monkeypatch.setattr(module, "MAX_TABLE_ROWS", 250)
    notices = write_results(fit_model_ii_run(), tmp_path, ExportSelection(included_keys=["homes"]))
    assert len(pd.read_csv(tmp_path / "homes.csv")) == 300
    assert any("300 rows" in notice for notice in notices)
    assert "Home by home" not in openpyxl.load_workbook(tmp_path / "results.xlsx").sheetnames
