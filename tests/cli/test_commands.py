import io
import json
import os
import subprocess
import sys

import pandas as pd
import pytest

from recs_desktop.cli import main
from recs_desktop.core import system
from tests.processes import TIMEOUT_SECONDS
from tests.studies import simulate_small_frame

FAST_OPTIONS = ["--models", "I,II", "--no-figures"]
INTERVALS = ["lower_50", "upper_50", "lower_95", "upper_95"]
NATIONAL = ["method", "end_use", "label", "estimate", "se_calibration", "se_sampling", "se", *INTERVALS]


@pytest.fixture
def data(tmp_path):
    simulate_small_frame().to_csv(path := tmp_path / "homes.csv", index=False)
    return path


def run_cli(*argv):
    return main([str(argument) for argument in argv])


def run_totals(capsys, *argv):
    assert run_cli("totals", *argv) == 0
    return pd.read_csv(io.StringIO(capsys.readouterr().out), dtype={"level": str}).set_index(
        ["column", "level"]
    )


def read_csv_files(directory):
    return {path.name: path.read_bytes() for path in directory.glob("*.csv")}


def test_run_writes_the_documented_files_with_no_display(data, tmp_path, pytestconfig):
    out = tmp_path / "out"
    environment = {
        name: value for name, value in os.environ.items() if name not in ("DISPLAY", "QT_QPA_PLATFORM")
    }
    argv = ["run", data, "--models", "II", "--by", "typehuq", "--all", "--out", out]
    process = subprocess.run(
        [sys.executable, "-m", "recs_desktop", *argv],
        timeout=TIMEOUT_SECONDS,
        env=environment,
        capture_output=True,
    )
    assert (process.returncode, process.stdout) == (0, b""), process.stderr

    def read_columns(name):
        return list(pd.read_csv(out / name))

    assert read_columns("national.csv")[:11] == NATIONAL
    assert read_columns("breakdown.csv")[:16] == [*NATIONAL, "by", "level", "cases", "rse", "flag"]
    quantiles = ["q2.5", "q25", "q50", "q75", "q97.5"]
    assert read_columns("parameters.csv")[:13] == [
        "model",
        "parameter",
        "label",
        "mean",
        "sd",
        *quantiles,
        "rhat",
        "ess_bulk",
        "ess_tail",
    ]
    assert {"beta[1]", "sigma[2,1]"} <= set(pd.read_csv(out / "parameters.csv")["parameter"])
    assert json.loads((out / "run.json").read_text("utf-8"))["models"]["II"]["sampling_seconds"] > 0
    figures = {path.suffix for path in out.glob("figures/national_chart.*")}
    assert figures == (
        {".png", ".svg", ".pdf"} if pytestconfig.pluginmanager.has_plugin("pytestqt.plugin") else set()
    )
    assert (out / "results.xlsx").is_file()
    assert not (out / "homes.csv").exists()


def test_the_seed_alone_decides_the_output_and_export_repeats_it(data, tmp_path):
    project = tmp_path / "study.recs"
    for name, seed in (("a", 5), ("b", 5), ("c", 6)):
        options = [*FAST_OPTIONS, "--by", "DIVISION", "--seed", seed, "--out", tmp_path / name]
        save_options = ["--save", project] if name == "a" else []
        assert run_cli("run", data, *options, *save_options) == 0
    data.unlink()
    assert run_cli("export", project, "--no-figures", "--out", tmp_path / "d") == 0
    first, same_seed, other_seed, exported = (read_csv_files(tmp_path / name) for name in "abcd")
    assert first == same_seed == exported
    assert first["national.csv"] != other_seed["national.csv"]


def test_a_fit_that_did_not_converge_is_written_and_exits_with_3(data, tmp_path):
    assert run_cli("run", data, *FAST_OPTIONS, "--chains", 2, "--draws", 100, "--out", tmp_path / "out") == 3
    assert "did not converge" in (tmp_path / "out" / "national.csv").read_text("utf-8")


def test_bills_in_another_unit_and_missing_bills_are_pointed_out(data, tmp_path, capsys):
    frame = simulate_small_frame()
    frame.assign(y=frame["y"].mask(frame.index < frame.index[4]) * 3.412).to_csv(data, index=False)
    run = ("run", data, "--models", "I", "--no-figures", "--out", tmp_path)
    assert run_cli(*run) == 2
    message = capsys.readouterr().err
    assert "they are in thousand Btu, not kWh" in message
    (specification := tmp_path / "corrected.toml").write_text(message[message.index("[[") :], "utf-8")
    assert run_cli(*run, "--spec", specification) == 0
    assert "y was divided by 3.412 in every home" in capsys.readouterr().err
    assert "missing bills of 4 of the homes" in (tmp_path / "findings.csv").read_text("utf-8")


def make_cell_editor(column, value):
    def edit_cell(frame):
        frame[column] = frame[column].astype(object)
        frame.loc[frame.index[3], column] = value(frame) if callable(value) else value
        return frame

    return edit_cell


@pytest.mark.parametrize(
    ("corrupt", "options", "expected"),
    [
        (make_cell_editor("y", "lots"), [], ["homes.csv", "row 5", "column y"]),
        (make_cell_editor("x2", -4), [], ["row 5", "column x2", "negative"]),
        (make_cell_editor("NWEIGHT", -4), [], ["row 5", "column NWEIGHT", "negative"]),
        (make_cell_editor("DOEID", lambda frame: frame["DOEID"].iloc[0]), [], ["row 5", "column DOEID"]),
        (lambda frame: frame.iloc[:0], [], ["homes.csv", "no rows"]),
        (lambda frame: frame.assign(y=frame.filter(regex=r"^x\d").sum(axis=1)), [], ["already add up"]),
        (None, ["--spec", "zero.toml"], ["Prior sd", "above 0"]),
        (None, ["--models", "IX"], ["no model called"]),
        (None, ["--models", "V"], ["Add a file of bills"]),
        (None, ["--by", "COLOUR"], ["no column COLOUR"]),
        (None, ["--seed", "-1"], ["seed is out of range"]),
        (None, ["--include", "secrets"], ["no result called secrets"]),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(
    data, tmp_path, capsys, monkeypatch, corrupt, options, expected
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "zero.toml").write_text("[priors.Electricity.end_uses.x1]\nsd = 0\n")
    if corrupt:
        corrupt(simulate_small_frame()).to_csv(data, index=False)
    assert run_cli("run", data, *FAST_OPTIONS, *options, "--out", "out") == 2
    message = capsys.readouterr().err
    assert all(text in message for text in expected), message
    assert len(message.splitlines()) == 1
    assert not (tmp_path / "out").exists()


def test_a_missing_library_is_named_by_its_package(monkeypatch, capsys):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setitem(system.X11_LIBRARIES, "libnot-installed.so.1", "libnot-installed1")
    monkeypatch.setenv("QT_QPA_PLATFORM", "xcb")
    assert run_cli() == 2
    assert "libnot-installed1" in capsys.readouterr().err


def test_an_internal_error_is_logged_without_its_values(data, tmp_path, capsys, monkeypatch):
    def fail(datasets, *_):
        raise ValueError(f"could not use {datasets[0].annual_bills[0]}")

    monkeypatch.setattr("recs_desktop.study.run_study", fail)
    monkeypatch.setattr("platformdirs.user_log_path", lambda *_, **__: tmp_path)
    assert run_cli("run", data, "--out", tmp_path / "out") == 1
    output = capsys.readouterr().err + (tmp_path / "faults.log").read_text("utf-8")
    assert "ValueError" in output
    assert "in fail" in output
    assert str(pd.read_csv(data)["y"][0])[:6] not in output


def test_totals_match_r(shared, capsys):
    reference = pd.read_csv(shared / "reference" / "survey_totals.csv")
    for (file, by), rows in reference.groupby(["file", reference["domain"].str.partition("=")[0]]):
        options = [] if by == "all" else ["--by", by]
        actual = run_totals(capsys, shared / "data" / f"{file}.csv.gz", *rows["column"].unique(), *options)
        for row in rows.itertuples():
            totals = actual.loc[(row.column, row.domain.rpartition("=")[2]), ["total", "se"]]
            assert totals.tolist() == pytest.approx([row.total, row.se], rel=1e-6)


def test_totals_give_the_published_figures(shared, capsys):
    file = shared / "data" / "recs2015_national_extract.csv.gz"
    table_3 = run_totals(capsys, file, "KWHCOL", "KWHRFG", "KWHLGT")[["total", "lower_50", "upper_50"]] / 1e9
    assert table_3.round().to_numpy().tolist() == [[214, 210, 219], [89, 88, 89], [131, 129, 132]]
    ratio = run_totals(capsys, file, "TOTALBTU", "--per", "NHSLDMEM").iloc[0]
    assert (round(ratio["total"], 2), round(ratio["se"], 4)) == (30_269.98, 388.3667)


def test_totals_without_replicates_use_the_with_replacement_formula_and_count_blanks(tmp_path, capsys):
    (file := tmp_path / "tiny.csv").write_text("NWEIGHT,use,zone\n1,2,a\n2,3,a\n1,10,a\n5,,b\n")
    assert run_cli("totals", file, "use", "--by", "zone") == 0
    out, err = capsys.readouterr()
    totals = pd.read_csv(io.StringIO(out)).set_index("level")
    assert totals.loc["all", ["total", "se"]].tolist() == pytest.approx(
        [18, 2 * pd.Series([2, 6, 10, 0]).std()]
    )
    assert totals.loc["b", ["total", "se"]].isna().all()
    assert "blank in 1 of the 4 rows" in err
    assert "approximate" in err


def test_totals_leave_out_the_codes_of_a_recs_file_but_not_its_cold_temperatures(shared, capsys):
    frame = pd.read_csv(file := shared / "data" / "recs2009_public.csv.gz", low_memory=False)
    assert run_cli("totals", file, "TEMPHOMEAC", "DesignDBT99") == 0
    out, err = capsys.readouterr()
    assert (frame["DesignDBT99"] == -2).any()
    assert pd.read_csv(io.StringIO(out))["total"].tolist() == pytest.approx(
        [frame["NWEIGHT"] @ frame["TEMPHOMEAC"].clip(0), frame["NWEIGHT"] @ frame["DesignDBT99"]]
    )
    assert f"(-2) for its amount in {(frame['TEMPHOMEAC'] == -2).sum():,} of the 12,083 rows" in err
    cooled = frame[frame["TEMPHOMEAC"] > 0]
    assert run_totals(capsys, file, "KWH", "--per", "TEMPHOMEAC")["total"].item() == pytest.approx(
        cooled["NWEIGHT"] @ cooled["KWH"] / (cooled["NWEIGHT"] @ cooled["TEMPHOMEAC"])
    )


def test_totals_stop_at_the_codes_for_tall_buildings_unless_they_are_excluded(shared, capsys, tmp_path):
    frame = pd.read_csv(file := shared / "data" / "cbecs2012_public.csv.gz", usecols=["FINALWT", "NFLOOR"])
    assert run_cli("totals", file, "nfloor") == 2
    assert "994" in capsys.readouterr().err
    (spec := tmp_path / "codes.toml").write_text(
        'layout.codes.NFLOOR = { 994 = "leave out", 995 = "leave out" }'
    )
    low_rise = frame[frame["NFLOOR"] < 15]
    totals = run_totals(capsys, file, "nfloor", "--spec", spec)
    assert totals["total"].item() == pytest.approx(low_rise["FINALWT"] @ low_rise["NFLOOR"])


def test_run_points_a_project_to_export(tmp_path, capsys):
    assert run_cli("run", tmp_path / "study.recs", "--out", tmp_path) == 2
    assert "Use export" in capsys.readouterr().err


def test_totals_of_signed_values_say_so_and_may_reach_below_zero(tmp_path, capsys):
    (file := tmp_path / "tiny.csv").write_text("net,zone,kind\n9,1,1\n-2,1,2\n-6,2,1\n4,3,2\n")
    (spec := tmp_path / "spec.toml").write_text(
        '[layout]\nfilters = [{ column = "zone", test = "<", values = ["3"] }]\n'
    )
    options = ("--by", "zone", "--by", "kind", "--spec", spec, "--disclose-small-groups")
    assert run_cli("totals", file, "net", *options) == 0
    out, err = capsys.readouterr()
    totals = pd.read_csv(io.StringIO(out))
    assert totals["lower_95"][0] < 0 < totals["total"][0] == 1
    assert totals.query("level == '1'").set_index("by")["total"].to_dict() == {"zone": 7, "kind": 3}
    assert "negative in 2 of the 3 rows" in err
    assert "Only homes where zone < 3" in err
