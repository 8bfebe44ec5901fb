import json
import os
import pickle
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import psutil
import pytest

from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import Cancelled, Progress
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.inference.stan import programs
from recs_desktop.inference.stan.initialization import parse_hessian
from recs_desktop.inference.stan.output import StanCsvReader
from recs_desktop.models.priors import Priors
from recs_desktop.models.registry import MODELS
from tests.processes import read_line, start_python, wait_until_ended

LONG_SAMPLING = SamplingSettings(draws=50_000)
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and permission bits")


@pytest.fixture
def model(simulated_dataset):
    return MODELS["II"](simulated_dataset, Priors())


def build_sampling_hook(action):
    """Return a `Progress` that calls `action` with itself when every chain has draws."""
    pending = [action]

    def handle_update(update):
        if pending and update.chains and all(len(chain.trace) for chain in update.chains):
            pending.pop()(progress)

    progress = Progress(handle_update)
    return progress


def test_a_fit_reports_each_chain_and_leaves_nothing(stan, model, leak_detector):
    updates = []
    fit = stan.sample_stan(
        model, SamplingSettings(chains=3, draws=2000, max_depth=2), Progress(updates.append)
    )
    fractions = [update.fraction for update in updates]
    assert fractions == sorted(fractions)
    assert any(0 < fraction < 1 for fraction in fractions)
    np.testing.assert_array_equal([chain.trace for chain in updates[-1].chains], fit.draws["beta"][..., 0])
    assert {values.shape for values in fit.sampler_stats.values()} == {(3, 2000)}
    assert fit.sampler_stats["tree_depth"].max() == 2
    assert fit.settings.engine == "stan"
    assert not leak_detector()


def test_the_seed_decides_the_draws(stan, model):
    first, repeated, other = (
        stan.sample_stan(model, SamplingSettings(draws=100, seed=seed)).draws["beta"] for seed in (0, 0, 1)
    )
    np.testing.assert_array_equal(first, repeated)
    assert not np.array_equal(first, other)
    assert not np.array_equal(first[0], first[1])


def test_cancel_leaves_no_process_file_or_thread(stan, model, leak_detector):
    observed = {}
    thread_count = threading.active_count()

    def cancel(progress):
        observed.update(processes=len(leak_detector.list_processes()))
        progress.cancelled.set()

    with pytest.raises(Cancelled):
        stan.sample_stan(model, LONG_SAMPLING, build_sampling_hook(cancel))
    assert observed["processes"] == 4
    assert not leak_detector()
    assert threading.active_count() <= thread_count


@posix_only
def test_temporary_files_are_private_and_the_data_is_deleted_once_it_is_read(stan, model, leak_detector):
    def inspect_directory(progress):
        (directory,) = leak_detector.directory.iterdir()
        assert directory.stat().st_mode & 0o077 == 0
        assert not (directory / "data.json").exists()
        progress.cancelled.set()

    with pytest.raises(Cancelled):
        stan.sample_stan(model, LONG_SAMPLING, build_sampling_hook(inspect_directory))


@posix_only
def test_a_killed_chain_is_explained_and_ends_the_others(stan, model, leak_detector):
    def kill_second(progress):
        next(child for child in leak_detector.list_processes() if "id=2" in child.cmdline()).kill()

    with pytest.raises(UserError, match=r"chain 2 of Model II was ended by signal 9.*memory"):
        stan.sample_stan(model, LONG_SAMPLING, build_sampling_hook(kill_second))
    assert not leak_detector()


@pytest.mark.parametrize("has_pilot", [True, False])
def test_stans_error_message_reaches_the_user(stan, model, leak_detector, monkeypatch, has_pilot):
    valid_input = model.build_stan_input()
    invalid_input = replace(
        valid_input, data=valid_input.data | {"home_count": -valid_input.data["home_count"]}
    )
    if not has_pilot:
        invalid_input = replace(invalid_input, initialize_from_pilot=None)
    monkeypatch.setattr(model, "build_stan_input", lambda: invalid_input)
    with pytest.raises(UserError, match=r"of Model II stopped.*home_count\[1\] is -\d+, but must be"):
        stan.sample_stan(model, SamplingSettings())
    assert not leak_detector()


def test_an_unusable_temporary_directory_is_explained(stan, model, leak_detector):
    leak_detector.directory.rmdir()
    with pytest.raises(UserError, match=r"Stan could not run Model II.*temporary fïles"):
        stan.sample_stan(model, SamplingSettings())


@posix_only
def test_chains_end_when_the_application_is_killed(stan, model, leak_detector):
    script = (
        "import pickle, sys; from recs_desktop.inference.stan import sample_stan;"
        "from recs_desktop.core.progress import Progress;"
        "sample_stan(*pickle.load(sys.stdin.buffer), Progress(lambda u: u.fraction and print(flush=True)))"
    )
    environment = os.environ | {"TMPDIR": str(leak_detector.directory)}
    with start_python(script, env=environment, stdin=subprocess.PIPE) as application:
        pickle.dump((MODELS["II-t"](model.dataset, Priors()), LONG_SAMPLING), application.stdin)
        application.stdin.close()
        read_line(application)
        chains = psutil.Process(application.pid).children()
    assert len(chains) == 4
    wait_until_ended(chains)


def test_unavailable_stan_reports_the_cause_and_how_to_install_it(model, tmp_path, monkeypatch):
    from recs_desktop.inference.stan.runner import sample_stan

    monkeypatch.setattr(programs, "COMPILED_DIRECTORY", tmp_path)
    assert "no compiled programs" in programs.get_unavailable_reason()
    (tmp_path / "why-off.txt").write_text("the network is down")
    with pytest.raises(UserError, match=r"(?s)Stan is off.*installer.*the network is down"):
        sample_stan(model, SamplingSettings())


def test_a_program_edited_since_it_was_compiled_is_not_run(stan, model, tmp_path, monkeypatch):
    (tmp_path / "linear.stan").write_text("model {}")
    monkeypatch.setattr(programs, "get_resource_path", lambda directory: tmp_path)
    with pytest.raises(UserError, match="has changed since it was compiled"):
        stan.sample_stan(model, SamplingSettings())


def test_the_saved_program_and_data_stand_alone(model):
    text, data = programs.export_program_and_data(model)
    assert "#include" not in text
    assert "vector apply_softplus_jacobian(" in text
    assert sum(json.loads(data)["home_count"]) == len(model.home_indices)


def test_an_infinite_curvature_is_read():
    hessian = parse_hessian('{"Hessian": [[-1.5, Inf], [-Inf, NaN]]}')
    np.testing.assert_array_equal(hessian, [[-1.5, np.inf], [-np.inf, np.nan]])


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_output_is_read_completely_wherever_the_writer_pauses(tmp_path, newline):
    lines = [
        b"# note",
        b"lp__,s,m.1.1,m.2.1,m.1.2,m.2.2",
        b"-1,5,1,2,3,4",
        b"# more",
        b"",
        b"-2.5,6,5,6,7,8",
        b"",
    ]
    output = StanCsvReader(tmp_path / "chain.csv")
    output.read_new_rows()
    for byte in newline.join(lines):
        with output.path.open("ab") as file:
            file.write(bytes([byte]))
        output.read_new_rows()
    assert output.get_values("lp__").ravel().tolist() == [-1, -2.5]
    assert {name: value.tolist() for name, value in output.get_point(0).items()} == {
        "s": 5,
        "m": [[1, 3], [2, 4]],
    }
