import threading

import numpy as np
import psutil
import pytest

from recs_desktop import study
from recs_desktop.core.progress import SILENT, Cancelled, Progress
from recs_desktop.inference import workers
from recs_desktop.inference.engines import fit_model
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.models.measurement_error.model import ModelIV
from recs_desktop.models.priors import Priors

SETTINGS = SamplingSettings(draws=100, warmup=20)
TIMEOUT_SECONDS = 120


@pytest.fixture(scope="module")
def models():
    """The example with bills has meters, whose columns a worker must receive."""
    dataset = study.load_billed_example().datasets[0]
    return [ModelIV(dataset, Priors(), dataset.fitted_homes[start::2]) for start in range(2)]


@pytest.fixture
def local_fits(monkeypatch):
    """Make this process wait until a worker claims a job, and list the models that it fits itself."""
    is_claimed = threading.Event()
    fitted = []
    drop_unused_data = workers._drop_unused_data

    def record_claim(model):
        is_claimed.set()
        return drop_unused_data(model)

    def fit_after_claim(model, *arguments):
        assert is_claimed.wait(TIMEOUT_SECONDS)
        fitted.append(model)
        return fit_model(model, *arguments)

    monkeypatch.setattr(workers, "MAX_WORKER_COUNT", 1)
    monkeypatch.setattr(workers, "_drop_unused_data", record_claim)
    monkeypatch.setattr(workers, "fit_model", fit_after_claim)
    return fitted


def list_workers():
    return [child for child in psutil.Process().children() if workers.WORKER_COMMAND in child.cmdline()]


def test_a_worker_gives_the_draws_of_this_process(models, local_fits, tmp_path, monkeypatch):
    (tmp_path / "numpy.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    fits = list(workers.iter_fits(models, SETTINGS, SILENT))
    assert local_fits == models[:1] and [fit.model for fit in fits] == models
    expected = fit_model(models[1], SETTINGS)
    np.testing.assert_array_equal(fits[1].draws_by_parameter, expected.draws_by_parameter)
    assert not list_workers()


def test_the_job_of_a_killed_worker_is_fitted_here(models, local_fits):
    def kill_workers(update):
        for child in list_workers():
            child.kill()

    assert len(list(workers.iter_fits(models, SETTINGS, Progress(kill_workers)))) == 2
    assert local_fits == models


def test_cancelling_ends_the_workers(models, local_fits):
    def cancel_fit(update):
        assert list_workers()
        progress.cancelled.set()

    progress = Progress(cancel_fit)
    with pytest.raises(Cancelled):
        list(workers.iter_fits(models, SETTINGS, progress))
    assert not list_workers()
