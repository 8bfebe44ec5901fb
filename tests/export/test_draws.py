import sys

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from recs_desktop.core.errors import UserError
from recs_desktop.export.draws import write_draws
from tests.export.runs import CONVERGENCE_WARNING, fit_unconverged_run
from tests.studies import build_result_table, fit_study, simulate_small_frame


@pytest.fixture(scope="module")
def run():
    return fit_study(simulate_small_frame(), ("I", "II"))


@pytest.mark.parametrize("model", ["I", "II"])
def test_arviz_gives_the_same_summary(tmp_path, run, model):
    pytest.importorskip("h5py")
    write_draws(run, "Electricity", model, tmp_path / "draws.nc")
    with az.from_netcdf(tmp_path / "draws.nc") as tree:
        expected = az.summary(tree, round_to="none")
    actual = build_result_table(run, "parameters").data.query("model == @model").set_index("parameter")
    assert list(expected.index) == list(actual.index)
    for actual_key, expected_key in {"mean": "mean", "rhat": "r_hat", "ess_bulk": "ess_bulk"}.items():
        np.testing.assert_allclose(expected[expected_key].astype(float), actual[actual_key], rtol=1e-9)
    # ArviZ divides the variance by the number of draws, and parameters.csv by one fewer.
    np.testing.assert_allclose(expected["sd"].astype(float), actual["sd"], rtol=1 / 400)


def test_the_csv_holds_every_draw_by_chain(tmp_path, run):
    write_draws(run, "Electricity", "II", tmp_path / "draws.csv")
    written = pd.read_csv(tmp_path / "draws.csv")
    draws = run.calibrations["Electricity"].fits["II"].draws["beta"]
    np.testing.assert_allclose(written.query("chain == 1")["beta[3]"], draws[1, :, 2], rtol=1e-14)


def test_a_convergence_failure_is_written_with_the_draws(tmp_path):
    pytest.importorskip("h5py")
    for name in ("draws.nc", "draws.csv"):
        write_draws(fit_unconverged_run(), "Electricity", "II", tmp_path / name)
    with xr.open_datatree(tmp_path / "draws.nc") as tree:
        assert CONVERGENCE_WARNING in tree["posterior"].attrs["warnings"]
    assert CONVERGENCE_WARNING in pd.read_csv(tmp_path / "draws.csv")["warning"][0]


def test_an_unknown_format_is_rejected(tmp_path, run):
    with pytest.raises(UserError, match=r"\.nc"):
        write_draws(run, "Electricity", "II", tmp_path / "draws.txt")


def test_without_h5py_the_netcdf_export_names_it_and_csv_still_works(tmp_path, run, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(UserError, match="needs the library h5py"):
        write_draws(run, "Electricity", "II", tmp_path / "draws.nc")
    write_draws(run, "Electricity", "II", tmp_path / "draws.csv")
    assert [path.name for path in tmp_path.iterdir()] == ["draws.csv"]
