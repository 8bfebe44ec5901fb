"""Posterior sampling with Stan's no-U-turn sampler."""

import time
from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from recs_desktop.core.arrays import FloatArray
from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import SILENT, ChainProgress, Progress
from recs_desktop.inference.fit import Fit, SamplingSettings
from recs_desktop.inference.stan.initialization import find_initialization
from recs_desktop.inference.stan.output import StanCsvReader
from recs_desktop.inference.stan.processes import (
    StanProcess,
    StanWorkspace,
    open_stan_workspace,
    wait_for_processes,
)
from recs_desktop.inference.stan.programs import find_executable
from recs_desktop.models.model import Model, StanInitialization

SAMPLER_STATS = {"diverging": "divergent__", "tree_depth": "treedepth__", "energy": "energy__"}


def sample_stan(model: Model, settings: SamplingSettings, progress: Progress = SILENT) -> Fit:
    start_time = time.perf_counter()
    progress.report(model.title)
    stan_input = model.build_stan_input()
    settings = replace(
        settings, engine="stan", adapt_delta=max(settings.adapt_delta, stan_input.min_adapt_delta)
    )
    with open_stan_workspace(
        find_executable(stan_input.program), model.title, stan_input.data, progress
    ) as workspace:
        chains = _start_chains(
            workspace, find_initialization(model, stan_input, settings, workspace), settings
        )
        outputs = _wait_for_chains(chains, workspace, settings)

    def stack_draws(variable: str) -> FloatArray:
        return np.stack([output.get_values(variable)[settings.warmup :] for output in outputs])

    draws = {
        group.name: stack_draws(group.name) * stan_input.scales.get(group.name, 1.0)
        for group in model.parameter_groups
    }
    stats = {name: stack_draws(column)[..., 0] for name, column in SAMPLER_STATS.items()}
    return Fit(model, settings, draws, time.perf_counter() - start_time, stats)


def _start_chains(
    workspace: StanWorkspace, initialization: StanInitialization, settings: SamplingSettings
) -> list[StanProcess]:
    metric = workspace.write_json(
        "metric.json", {"inv_metric": (initialization.covariance + initialization.covariance.T) / 2}
    )
    method = (
        f"sample num_samples={settings.draws} num_warmup={settings.warmup} save_warmup=1 "
        # With no window, warm-up tunes the step size and leaves the metric as given.
        f"adapt delta={settings.adapt_delta} init_buffer=0 window=0 term_buffer={settings.warmup} "
        f"algorithm=hmc engine=nuts max_depth={settings.max_depth} metric=dense_e metric_file={metric} "
        f"random seed={settings.seed}"
    )
    return [
        workspace.start_process(
            f"chain {number}",
            f"{method} id={number} init={workspace.write_json(f'start-{number}.json', start)}",
            "refresh=50",
        )
        for number, start in enumerate(initialization.initial_values, 1)
    ]


def _wait_for_chains(
    chains: list[StanProcess], workspace: StanWorkspace, settings: SamplingSettings
) -> list[StanCsvReader]:
    iteration_count = settings.warmup + settings.draws
    outputs = [chain.output for chain in chains]

    def report_progress() -> None:
        if all(map(len, outputs)):
            # Every chain has read the data. Delete it, so that a crash leaves no household values on disk.
            with suppress(OSError):
                (workspace.directory / "data.json").unlink()
        chain_progress = tuple(
            ChainProgress(len(output) / iteration_count, output.get_values("beta")[settings.warmup :, 0])
            for output in outputs
        )
        workspace.progress.report(
            workspace.title,
            sum(chain.fraction for chain in chain_progress) / len(chain_progress),
            chain_progress,
        )
        for chain in chains:
            chain.raise_if_failed()

    wait_for_processes(chains, report_progress)
    for chain in chains:
        if len(chain.output) != iteration_count:
            raise UserError(
                f"{chain.title} ended after {len(chain.output):,} of its {iteration_count:,} iterations."
            )
    return outputs
