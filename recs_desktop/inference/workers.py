"""Fitting of several models at once, in this process and in worker processes.

The Hamiltonian sampler works on small arrays, so threads would only contend for the GIL. The workers of
`multiprocessing` import the user's script again, which fails unless it has a `__main__` guard. A worker here
is the application's own executable, which exchanges pickled messages over its standard streams.
"""

import dataclasses
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Generator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from recs_desktop.core.progress import Progress, ProgressUpdate
from recs_desktop.core.system import WORKER_COMMAND
from recs_desktop.core.windows import bind_child_process
from recs_desktop.inference.engines import SamplerCost, fit_model, select_sampler
from recs_desktop.inference.fit import Fit, SamplingSettings
from recs_desktop.models.model import Model
from recs_desktop.schema.raw_table import RawTable

MAX_WORKER_COUNT = min(3, (os.process_cpu_count() or 1) - 1)
MAX_WORKER_VALUES = 2_000_000
"""A larger dataset is not copied to a worker. Its likelihood is evaluated on several threads instead."""
POLL_SECONDS = 0.05
if sys.platform == "win32":
    _CREATION_FLAGS = subprocess.CREATE_NO_WINDOW
else:
    _CREATION_FLAGS = 0


@dataclasses.dataclass(eq=False)
class _Job:
    """The process that acquires `lock` fits `model`. A worker that fails releases the lock."""

    model: Model
    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)
    is_done: threading.Event = dataclasses.field(default_factory=threading.Event)
    fit: Fit | None = None
    latest_update: ProgressUpdate | None = None

    def complete(self, fit: Fit) -> None:
        self.fit = fit
        self.is_done.set()


def iter_fits(models: Sequence[Model], settings: SamplingSettings, progress: Progress) -> Generator[Fit]:
    """Yield the fit of each of `models`, in order. The draws do not depend on which process made them.

    Closing the generator ends the workers.
    """
    jobs = list(map(_Job, models))
    # This process keeps the first of them, which then does not wait for a worker's startup.
    shared_jobs = [job for job in jobs if _suits_worker(job.model, settings)][1:]
    with ExitStack() as cleanup:
        for _ in range(min(MAX_WORKER_COUNT, len(shared_jobs))):
            _start_worker(shared_jobs, settings, cleanup)
        for index, job in enumerate(jobs):
            while not job.fit:
                if next_job := next((other for other in jobs[index:] if other.lock.acquire(False)), None):
                    next_job.complete(fit_model(next_job.model, settings, progress))
                elif not job.is_done.wait(POLL_SECONDS):
                    update = job.latest_update or ProgressUpdate(job.model.title, 0.0)
                    progress.report(update.stage, update.fraction, update.chains)
            yield job.fit


def _suits_worker(model: Model, settings: SamplingSettings) -> bool:
    """Faster fits take less time than a worker's startup, and Stan has its own processes."""
    is_slow = select_sampler(model, settings.engine).cost == SamplerCost.SECONDS
    return is_slow and model.dataset.estimates.size <= MAX_WORKER_VALUES


def _start_worker(jobs: Sequence[_Job], settings: SamplingSettings, cleanup: ExitStack) -> None:
    # With -P, no module is imported from the working directory, which may hold files from anyone.
    arguments = [] if getattr(sys, "frozen", False) else ["-P", "-m", "recs_desktop"]
    package_parent = str(Path(__file__).parents[2])
    python_path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), package_parent]))
    process = subprocess.Popen(
        [sys.executable, *arguments, WORKER_COMMAND],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": python_path},
        creationflags=_CREATION_FLAGS,
    )
    bind_child_process(process.pid)
    thread = threading.Thread(target=_feed_worker, args=(process, jobs, settings), daemon=True)
    thread.start()
    cleanup.callback(thread.join)
    cleanup.callback(process.kill)


def _feed_worker(process: subprocess.Popen[bytes], jobs: Sequence[_Job], settings: SamplingSettings) -> None:
    """Give `process` one unclaimed job after another, once it has started.

    If it ends early, its job returns to this process, which then reports any error of the fit.
    """
    assert process.stdin and process.stdout
    with suppress(OSError, EOFError, pickle.UnpicklingError), process:
        pickle.load(process.stdout)
        for job in (job for job in jobs if job.lock.acquire(False)):
            try:
                process.stdin.write(pickle.dumps((_drop_unused_data(job.model), settings)))
                process.stdin.flush()
                while isinstance(message := pickle.load(process.stdout), ProgressUpdate):
                    job.latest_update = message
                job.complete(Fit(job.model, *message))
            finally:
                if not job.fit:
                    job.lock.release()


def _drop_unused_data(model: Model) -> Model:
    """Return a copy of `model` without caches, and with only the raw columns that a likelihood reads."""
    dataset = model.dataset
    raw_table = dataset.raw_table
    fuel = dataset.fuel
    names = [*(end_use.metered for end_use in fuel.end_uses), fuel.solar.generation, fuel.solar.size]
    columns = list(dict.fromkeys(filter(None, map(raw_table.find_column, filter(None, names)))))
    small_table = RawTable(raw_table.name, raw_table.frame[columns], history=raw_table.history)
    small_dataset = dataclasses.replace(dataset, raw_table=small_table, officials=())
    return model.replace_dataset(small_dataset).select_homes(model.home_indices)


def run_worker() -> None:
    """Fit each model that arrives on standard input, until that is closed."""
    # The windowed executable has the file descriptors, but no `sys.stdin` or `sys.stdout`.
    with open(0, "rb") as requests, open(1, "wb") as responses:

        def send_message(message: object) -> None:
            responses.write(pickle.dumps(message))
            responses.flush()

        send_message("ready")
        while requests.peek(1):
            model, settings = pickle.load(requests)
            fit = fit_model(model, settings, Progress(send_message))
            send_message((fit.settings, fit.draws, fit.seconds))
