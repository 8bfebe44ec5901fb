"""Initial values and a dense metric for Stan's chains, which make a short warm-up sufficient."""

import json
import re

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.inference import conjugate
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.inference.stan.processes import StanProcess, StanWorkspace, wait_for_processes
from recs_desktop.models.linear.regression import LinearModel
from recs_desktop.models.model import Model, StanInitialization, StanInput

PILOT_CHAINS = 16
PILOT_DRAWS_PER_END_USE = 30
MIN_CURVATURE = 1e-4


def find_initialization(
    model: Model, stan_input: StanInput, settings: SamplingSettings, workspace: StanWorkspace
) -> StanInitialization:
    """Initialise from a pilot run of the built-in engine if the model has one, otherwise from the mode."""
    if stan_input.initialize_from_pilot and isinstance(model, LinearModel):
        draw_count = max(60, PILOT_DRAWS_PER_END_USE * len(model.beta_mean) // PILOT_CHAINS)
        pilot_settings = SamplingSettings(
            chains=PILOT_CHAINS, draws=draw_count, warmup=20, seed=settings.seed
        )
        return stan_input.initialize_from_pilot(
            conjugate.sample_conjugate(model, pilot_settings, workspace.progress.to_silent()).pooled_draws,
            settings.chains,
        )
    return _initialize_from_laplace(settings, workspace)


def parse_hessian(text: str) -> FloatArray:
    """Parse CmdStan's JSON, which writes infinity as Inf."""
    # A Python function for each number lets the window's thread run while a large matrix is parsed.
    document = json.loads(re.sub(r"\bInf\b", "Infinity", text), parse_float=lambda number: float(number))
    return np.array(document["Hessian"], dtype=float)


def _initialize_from_laplace(settings: SamplingSettings, workspace: StanWorkspace) -> StanInitialization:
    def run_task(task: str, arguments: str, output_options: str) -> StanProcess:
        process = workspace.start_process(
            task, f"{arguments} random seed={settings.seed}", f"sig_figs=17 {output_options}"
        )
        wait_for_processes(
            [process], lambda: workspace.progress.report(f"{workspace.title}: finding starting points")
        )
        # Stan reports a stalled line search as a failure, but its last point is close enough to the mode.
        if not len(process.output):
            process.raise_if_failed()
        return process

    mode_output = run_task(
        "mode search", "optimize jacobian=1 algorithm=lbfgs history_size=30 init=0", ""
    ).output
    mode_point = mode_output.get_point(0)
    laplace_output = run_task(
        "Laplace approximation",
        f"laplace mode={mode_output.path.name} draws={settings.chains} calculate_lp=0 init=0",
        "diagnostic_file=hessian.json",
    ).output
    hessian = parse_hessian((workspace.directory / "hessian.json").read_text(encoding="utf-8"))
    curvatures, eigenvectors = np.linalg.eigh(-np.nan_to_num(hessian, posinf=0.0, neginf=0.0))
    # Along an axis whose curvature is near 0 or negative, use Stan's default variance of 1.
    covariance = (eigenvectors / np.where(curvatures > MIN_CURVATURE, curvatures, 1.0)) @ eigenvectors.T
    is_positive_definite = curvatures[0] > MIN_CURVATURE
    return StanInitialization(
        [
            laplace_output.get_point(chain) if is_positive_definite else mode_point
            for chain in range(settings.chains)
        ],
        covariance,
    )
