"""Posterior predictive p-values, which compare statistics of the bills with those of replicated surveys."""

from dataclasses import dataclass

import numpy as np

from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray, iter_chunks
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.diagnostics.common import MIN_GROUP_SIZE, compute_critical_z, sample_checked_homes
from recs_desktop.diagnostics.residuals.patterns import compute_skewness
from recs_desktop.inference.fit import Fit

REPLICATE_COUNT = 400
EPSILON = 1e-100


@dataclass(frozen=True)
class Discrepancy:
    """A test quantity of a posterior predictive check."""

    label: str
    is_energy: bool
    tolerance: float
    """The smallest difference of practical importance. If `is_energy`, it is a share of the mean bill."""


# Maxima, minima and percentiles are excluded, because each would disclose one home's bill.
DISCREPANCIES = (
    Discrepancy("Mean bill", True, 0.03),
    Discrepancy("Standard deviation of bills", True, 0.05),
    Discrepancy("Mean of the lowest 5% of bills", True, 0.1),
    Discrepancy("Mean of the highest 5% of bills", True, 0.15),
    Discrepancy("Skewness of bills", False, 0.4),
    Discrepancy("Mean squared standardised error", False, 0.2),
    Discrepancy("Correlation of an error's size with the prediction", False, 0.1),
)
CELL_MEAN_TOLERANCE = 0.08
CELL_LOG_SD_TOLERANCE = float(np.log(1.25))


@dataclass(frozen=True)
class DiscrepancyDraws:
    """Test quantities (replicates, tests) of the observed and the replicated bills.

    A quantity that depends on the parameters also varies between replicates for the observed bills.
    """

    observed: FloatArray
    replicated: FloatArray
    tolerance: FloatArray

    @property
    def p_value(self) -> FloatArray:
        return 0.5 + np.sign(self.replicated - self.observed).mean(axis=0) / 2

    @property
    def mean_difference(self) -> FloatArray:
        return (self.observed - self.replicated).mean(axis=0)

    @property
    def z(self) -> FloatArray:
        """The standardized mean difference, which unlike the p-value does not saturate in the tails."""
        return self.mean_difference / np.maximum((self.observed - self.replicated).std(axis=0), EPSILON)

    @property
    def is_extreme(self) -> BoolArray:
        """Whether the observed value is beyond nearly all replicates, regardless of `tolerance`."""
        return np.abs(self.p_value - 0.5) > 0.495

    @property
    def is_failed(self) -> BoolArray:
        is_significant = (np.abs(self.z) > compute_critical_z(len(self.z))) & self.is_extreme
        return is_significant & (np.abs(self.mean_difference) > self.tolerance)


@dataclass(frozen=True)
class PredictiveTests:
    overall: DiscrepancyDraws
    cell_indices: IndexArray
    """The cells with enough homes to be tested."""
    home_counts: IndexArray
    cell_means: DiscrepancyDraws
    cell_log_sds: DiscrepancyDraws
    """Tests of the log standard deviation of the errors in each cell."""


@memoize_on_instance
def run_predictive_tests(fit: Fit, *, progress: Progress = SILENT) -> PredictiveTests:
    """Replicate the checked homes' bills, and compute the test quantities overall and by cell."""
    model = fit.model
    dataset = fit.model.dataset
    draws = fit.thin_draws(REPLICATE_COUNT)
    home_indices = sample_checked_homes(dataset)
    home_indices = home_indices[np.argsort(dataset.cells.index[home_indices], kind="stable")]
    cell_indices, starts, home_counts = np.unique(
        dataset.cells.index[home_indices], return_index=True, return_counts=True
    )
    observed = dataset.annual_bills[home_indices]
    is_tested = home_counts >= MIN_GROUP_SIZE
    rng = np.random.default_rng(fit.settings.seed)
    draw_count = len(draws["beta"])
    parts = []

    def compute_cell_means(values: FloatArray) -> FloatArray:
        return (np.add.reduceat(values, starts, axis=1) / home_counts)[:, is_tested]

    def compute_statistics(values: FloatArray, mean: FloatArray, sd: FloatArray) -> FloatArray:
        errors = values - mean
        log_sds = 0.5 * np.log(
            np.maximum(compute_cell_means(errors**2) - compute_cell_means(errors) ** 2, EPSILON)
        )
        columns = [
            _compute_bill_statistics(values),
            _compute_error_statistics(errors / sd, mean),
            compute_cell_means(values),
            log_sds,
        ]
        return np.hstack([np.broadcast_to(part, (len(mean), part.shape[1])) for part in columns])

    for chunk in iter_chunks(draw_count, len(home_indices), 500_000):
        progress.report(f"{model.title}: replicated surveys", chunk.start / draw_count)
        distribution = model.build_bill_distribution(
            {name: values[chunk] for name, values in draws.items()}, home_indices
        )
        mean = distribution.mean
        sd = distribution.sd
        parts.append(
            [
                compute_statistics(observed[None], mean, sd),
                compute_statistics(distribution.sample(rng), mean, sd),
            ]
        )
    split_indices = [len(DISCREPANCIES), len(DISCREPANCIES) + int(is_tested.sum())]
    overall, means, log_sds = np.split(np.concatenate(parts, axis=1), split_indices, axis=2)
    tolerances = np.array(
        [
            discrepancy.tolerance * (observed.mean() if discrepancy.is_energy else 1)
            for discrepancy in DISCREPANCIES
        ]
    )
    return PredictiveTests(
        DiscrepancyDraws(overall[0], overall[1], tolerances),
        cell_indices[is_tested],
        home_counts[is_tested],
        DiscrepancyDraws(means[0], means[1], CELL_MEAN_TOLERANCE * means[0, 0]),
        DiscrepancyDraws(log_sds[0], log_sds[1], np.full(is_tested.sum(), CELL_LOG_SD_TOLERANCE)),
    )


def _compute_bill_statistics(bills: FloatArray) -> FloatArray:
    """Return the first five of `DISCREPANCIES` for each row of `bills` (replicates, homes)."""
    sorted_bills = np.sort(bills, axis=1)
    tail_size = max(MIN_GROUP_SIZE, bills.shape[1] // 20)
    tail_means = sorted_bills[:, :tail_size].mean(axis=1), sorted_bills[:, -tail_size:].mean(axis=1)
    return np.column_stack(
        [bills.mean(axis=1), bills.std(axis=1, ddof=1), *tail_means, compute_skewness(bills)]
    )


def _compute_error_statistics(standardized_errors: FloatArray, predicted: FloatArray) -> FloatArray:
    """Return the last two of `DISCREPANCIES` for each row of the arguments, which are (replicates, homes)."""
    absolute_errors = np.abs(standardized_errors)
    predicted = predicted - predicted.mean(axis=1, keepdims=True)
    mean_squares = np.vecdot(absolute_errors, absolute_errors) / absolute_errors.shape[1]
    norm_products = np.sqrt(
        (mean_squares - absolute_errors.mean(axis=1) ** 2)
        * np.vecdot(predicted, predicted)
        * absolute_errors.shape[1]
    )
    return np.column_stack(
        [mean_squares, np.vecdot(absolute_errors, predicted) / np.maximum(norm_products, EPSILON)]
    )
