"""The emulator of one output of a simulator, and its validation on held-out runs.

An additive regression of the output's square root first measures each input's effect. That places an input's
categories on a line, and scales each numeric input by its importance. A Gaussian process with a Matérn 5/2
kernel on those features then includes the interactions. In every function, `values` is (rows, inputs):
numbers or category indices, with NaN where a value is unknown.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import scipy

from recs_desktop.core.arrays import BoolArray, FloatArray, iter_chunks, sample_indices
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.emulation.inputs import CategoricalInput, SimulatorInput

if TYPE_CHECKING:
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import Kernel

MAX_REGRESSION_RUNS = 10_000
MAX_PROCESS_RUNS = 2000
MAX_TUNING_RUNS = 300
"""The kernel's hyperparameters maximize the marginal likelihood of at most this many runs."""
MAX_ANISOTROPIC_INPUTS = 8
"""With more inputs the kernel has one length scale, since the features are already scaled by importance."""
MIN_RELATIVE_SCALE = 0.05
"""An input with no additive effect may still interact with others."""
MIN_PROCESS_RUNS = 5
HELD_OUT_SHARE = 0.2
ZERO_SIGNIFICANCE = 1e-3
"""A category has no output if all its runs are 0, and the probability of that by chance is below this."""


def _find_structural_zeros(
    inputs: Sequence[SimulatorInput], values: FloatArray, outputs: FloatArray
) -> list[tuple[int, float]]:
    """Return the (input index, value) pairs that imply an output of 0, such as a category "no cooling"."""
    candidates = [
        (index, float(value), values[:, index] == value)
        for index, entry in enumerate(inputs)
        for value in (range(len(entry.categories)) if isinstance(entry, CategoricalInput) else [0])
    ]
    candidates = [candidate for candidate in candidates if not outputs[candidate[2]].any()]
    is_remaining = np.ones(len(outputs), bool)
    zeros = []
    for index, value, is_member in sorted(candidates, key=lambda candidate: -candidate[2].sum()):
        is_new = is_member & is_remaining
        if (
            is_new.any()
            and np.mean(outputs[is_remaining & ~is_member] == 0) ** is_new.sum() < ZERO_SIGNIFICANCE
        ):
            zeros.append((index, value))
            is_remaining &= ~is_member
    return zeros


def _match_zeros(zeros: Sequence[tuple[int, float]], values: FloatArray) -> BoolArray:
    is_zero = np.zeros(len(values), bool)
    for index, value in zeros:
        is_zero |= values[:, index] == value
    return is_zero


def _build_basis(entry: SimulatorInput, values: FloatArray, degree: int) -> FloatArray:
    """Return indicators of a categorical input, or Legendre polynomials of a numeric one up to `degree`."""
    if isinstance(entry, CategoricalInput):
        return np.equal(values[:, None], np.arange(len(entry.categories))).astype(float)
    scaled = 2 * (values - entry.low) / ((entry.high - entry.low) or 1.0) - 1
    return np.polynomial.legendre.legvander(scaled, degree)[:, 1:]


@dataclass(frozen=True, eq=False)
class _FeatureMap:
    inputs: Sequence[SimulatorInput]
    coefficients: Sequence[FloatArray]
    """For each input: the centered effect of each category, or the scale of its standardized value."""

    def compute_features(self, values: FloatArray) -> FloatArray:
        """Return (rows, inputs). An unknown value is at the mean of the runs."""
        features = np.zeros(values.shape)
        for index, (entry, coefficients) in enumerate(zip(self.inputs, self.coefficients, strict=True)):
            is_known = ~np.isnan(values[:, index])
            known_values = values[is_known, index]
            if isinstance(entry, CategoricalInput):
                features[is_known, index] = coefficients[known_values.astype(int)]
            else:
                features[is_known, index] = coefficients * (known_values - entry.mean) / (entry.sd or 1.0)
        return features


def _fit_feature_map(
    inputs: Sequence[SimulatorInput], values: FloatArray, targets: FloatArray
) -> _FeatureMap:
    from sklearn.linear_model import RidgeCV

    bases = [_build_basis(entry, column, 3) for entry, column in zip(inputs, values.T, strict=True)]
    regression = RidgeCV(np.logspace(-3, 2, 11)).fit(
        np.hstack(bases), (targets - targets.mean()) / (targets.std() or 1.0)
    )
    slopes = np.split(regression.coef_, np.cumsum([basis.shape[1] for basis in bases[:-1]]))
    effects = [basis @ input_slopes for basis, input_slopes in zip(bases, slopes, strict=True)]
    min_scale = MIN_RELATIVE_SCALE * max(effect.std() for effect in effects)
    coefficients = [
        input_slopes - effect.mean()
        if isinstance(entry, CategoricalInput)
        else np.maximum(effect.std(), min_scale)
        for entry, input_slopes, effect in zip(inputs, slopes, effects, strict=True)
    ]
    return _FeatureMap(inputs, coefficients)


def _tune_kernel(features: FloatArray, targets: FloatArray) -> Kernel:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    length_scales = np.full(features.shape[1] if features.shape[1] <= MAX_ANISOTROPIC_INPUTS else 1, 3.0)
    signal = kernels.ConstantKernel(2.0, (1e-2, 1e3)) * kernels.Matern(length_scales, (0.05, 100), nu=2.5)
    process = GaussianProcessRegressor(signal + kernels.WhiteKernel(0.05, (1e-6, 2)), normalize_y=True)
    rows = sample_indices(np.arange(len(targets)), MAX_TUNING_RUNS)
    # A deterministic simulator has its noise on the lower bound, which scikit-learn warns about.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return process.fit(features[rows], targets[rows]).kernel_


@dataclass(frozen=True, eq=False)
class OutputEmulator:
    zeros: Sequence[tuple[int, float]]
    feature_map: _FeatureMap | None
    process: GaussianProcessRegressor | None
    """None if too few runs have the output, which is then the constant `scale`."""
    scale: float
    """Multiplies the squared prediction, so that the runs' total is unbiased."""

    def predict_outputs(self, values: FloatArray, progress: Progress = SILENT) -> FloatArray:
        predictions = np.where(_match_zeros(self.zeros, values), 0.0, self.scale)
        if self.process and self.feature_map:
            rows = np.flatnonzero(predictions)
            for chunk in iter_chunks(len(rows), len(self.process.X_train_)):
                progress.raise_if_cancelled()
                roots = self.process.predict(self.feature_map.compute_features(values[rows[chunk]]))
                predictions[rows[chunk]] *= np.maximum(roots, 0.0) ** 2
        return predictions


def fit_output(
    inputs: Sequence[SimulatorInput], values: FloatArray, outputs: FloatArray, kernel: Kernel | None = None
) -> OutputEmulator:
    """Fit the emulator to the runs' `outputs` (rows,), which are not negative. `kernel` skips the tuning."""
    from sklearn.gaussian_process import GaussianProcessRegressor

    zeros = _find_structural_zeros(inputs, values, outputs) if outputs.any() else []
    rows = sample_indices(np.flatnonzero(~_match_zeros(zeros, values)), MAX_REGRESSION_RUNS)
    if len(rows) < MIN_PROCESS_RUNS or not np.ptp(outputs[rows]):
        return OutputEmulator(zeros, None, None, float(outputs[rows].mean()))
    feature_map = _fit_feature_map(inputs, values[rows], np.sqrt(outputs[rows]))
    rows = sample_indices(rows, MAX_PROCESS_RUNS)
    features = feature_map.compute_features(values[rows])
    roots = np.sqrt(outputs[rows])
    process = GaussianProcessRegressor(
        kernel or _tune_kernel(features, roots), optimizer=None, normalize_y=True
    )
    fitted_total = np.sum(np.maximum(process.fit(features, roots).predict(features), 0.0) ** 2)
    return OutputEmulator(zeros, feature_map, process, float(outputs[rows].sum() / (fitted_total or 1.0)))


def predict_linearly(
    inputs: Sequence[SimulatorInput], values: FloatArray, outputs: FloatArray, new_values: FloatArray
) -> FloatArray:
    """Return the least-squares predictions at `new_values`, with an indicator for each category."""

    def build_design(rows: FloatArray) -> FloatArray:
        bases = (_build_basis(entry, column, 1) for entry, column in zip(inputs, rows.T, strict=True))
        return np.column_stack([np.ones(len(rows)), *bases])

    return build_design(new_values) @ scipy.linalg.lstsq(build_design(values), outputs, cond=1e-8)[0]


@dataclass(frozen=True)
class PredictionErrors:
    r_squared: float
    absolute_error: float
    """The mean absolute error, as a share of the mean output."""
    bias: float
    """The error of the total, as a share of it."""


def measure_errors(outputs: FloatArray, predictions: FloatArray) -> PredictionErrors:
    """Return the errors of `predictions`. A measure is NaN if `outputs` leave it undefined."""
    errors = predictions - outputs
    mean = outputs.mean() or np.nan
    r_squared = 1 - np.mean(errors**2) / (outputs.var() or np.nan)
    return PredictionErrors(
        float(r_squared), float(np.abs(errors).mean() / mean), float(errors.mean() / mean)
    )


@dataclass(frozen=True, eq=False)
class ValidatedEmulator:
    """An emulator of all runs, with the errors on held-out runs of one that was fitted to the others."""

    emulator: OutputEmulator
    held_out_count: int
    errors: PredictionErrors
    linear_errors: PredictionErrors


def fit_and_validate(
    inputs: Sequence[SimulatorInput], values: FloatArray, outputs: FloatArray
) -> ValidatedEmulator:
    order = np.random.default_rng(0).permutation(len(outputs))
    held_out_count = min(round(HELD_OUT_SHARE * len(order)), MAX_PROCESS_RUNS)
    held_out = order[:held_out_count]
    training = order[held_out_count:][:MAX_REGRESSION_RUNS]
    trial = fit_output(inputs, values[training], outputs[training])
    linear_predictions = predict_linearly(inputs, values[training], outputs[training], values[held_out])
    return ValidatedEmulator(
        fit_output(inputs, values, outputs, trial.process.kernel_ if trial.process else None),
        held_out_count,
        measure_errors(outputs[held_out], trial.predict_outputs(values[held_out])),
        measure_errors(outputs[held_out], linear_predictions),
    )
