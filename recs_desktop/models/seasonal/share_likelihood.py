"""The likelihood of the bills' shares of the annual total, as a term for the built-in sampler.

Its coefficients are the global ones, such as balance points and noise, followed by those of each home's sums
over end uses, such as its total and its heating load. `seasonal_design` lists both.
"""

import copy
from collections.abc import Callable, Iterator

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray, iter_chunks
from recs_desktop.models.model import ParameterDraws
from recs_desktop.models.seasonal.home_regressions import HomeRegressions
from recs_desktop.models.seasonal.inputs import SeasonalData
from recs_desktop.models.seasonal.seasonal_design import GLOBAL_COUNT, SUM_COUNT, SUM_VARIANCE
from recs_desktop.models.target import LikelihoodTerm, measure_nonlinearity

# Draws × homes in a chunk: enough to amortise the overhead of a NumPy call, few enough for the CPU cache.
CHUNK_ELEMENTS, HOME_BATCH_SIZE = 8192, 256
# The load shapes are approximate. With more than some hundreds of homes, their misspecification would bias
# the minor end uses. The likelihood is therefore tempered to the weight of 600 homes' monthly bills, for
# which a subsample three times as large is sufficient.
MAX_EFFECTIVE_BILL_COUNT, MAX_SAMPLED_BILL_COUNT = 7200, 21_600
MAX_SMALL_SURVEY_HOMES = 150
INFLUENTIAL_HOME_COUNT = 32
DIFFERENCE_STEP = 0.02
# The sums of variances are much smaller than those of means.
SUM_DIFFERENCE_STEPS = np.where(np.arange(SUM_COUNT) < SUM_VARIANCE, 1e-3, 2e-6)


def compute_likelihood_weights(seasonal_data: SeasonalData, home_indices: IndexArray) -> FloatArray:
    """Return the exponent of the share likelihood for every home of the dataset, (homes,).

    It is 0 outside a fixed random subsample of `home_indices`.
    """
    bill_counts = seasonal_data.bills.bill_counts
    weights = np.zeros(seasonal_data.bills.home_count)
    # One fixed order for all homes, so that a refit without some of them keeps the rest.
    order = np.random.default_rng(0).permutation(len(weights))
    sampled = order[np.isin(order, home_indices) & (bill_counts[order] > 1)]
    sampled = sampled[np.cumsum(bill_counts[sampled]) <= MAX_SAMPLED_BILL_COUNT]
    sampled_bill_count = int(bill_counts[sampled].sum())
    weights[sampled] = MAX_EFFECTIVE_BILL_COUNT / max(sampled_bill_count, MAX_EFFECTIVE_BILL_COUNT)
    return weights


class ShareLikelihood(LikelihoodTerm):
    def __init__(
        self, seasonal_data: SeasonalData, home_indices: IndexArray, dtype: type = np.float32
    ) -> None:
        weights = compute_likelihood_weights(seasonal_data, home_indices)
        self.weight = weights.max()
        self._seasonal_data = seasonal_data
        self._dtype = dtype
        self.design = seasonal_data.design
        self._unique_indices, self._inverse_indices = self.design.unique_indices
        self._gather_matrix = np.eye(len(self._unique_indices))[self._inverse_indices]
        self._set_homes(np.flatnonzero(weights))

    def _set_homes(self, home_indices: IndexArray) -> None:
        self._home_indices = home_indices
        self.is_small = len(home_indices) <= MAX_SMALL_SURVEY_HOMES
        batches = (
            np.array_split(home_indices, -(-len(home_indices) // HOME_BATCH_SIZE))
            if len(home_indices)
            else []
        )
        self._statistics_batches = [
            self._seasonal_data.summarize_bills(batch, dtype=self._dtype) for batch in batches
        ]

    def compute_coefficients(
        self, draws: ParameterDraws
    ) -> tuple[FloatArray, Callable[[FloatArray], ParameterDraws]]:
        """Return the distinct coefficients only.

        With duplicates, the surrogate would clip negative curvature in directions that no draw can take.
        """
        values = self.design.compute_coefficients(draws)

        def backpropagate(gradient: FloatArray) -> ParameterDraws:
            full_gradient = np.zeros_like(values)
            full_gradient[:, self._unique_indices] = gradient
            return self.design.backpropagate(draws, full_gradient)

        return values[:, self._unique_indices], backpropagate

    def compute_value(self, coefficients: FloatArray) -> FloatArray:
        value = np.zeros(len(coefficients))
        for draw_slice, regressions in self._iter_regressions(coefficients):
            value[draw_slice] += regressions.compute_log_densities().sum(axis=1, dtype=float)
        return self.weight * value

    def compute_value_and_gradient(self, coefficients: FloatArray) -> tuple[FloatArray, FloatArray]:
        value = np.zeros(len(coefficients))
        gradient = np.zeros((len(coefficients), len(self._inverse_indices)))
        for draw_slice, regressions in self._iter_regressions(coefficients):
            value[draw_slice] += regressions.compute_log_densities().sum(axis=1, dtype=float)
            gradient[draw_slice] += regressions.compute_gradient()
        return self.weight * value, self.weight * gradient @ self._gather_matrix

    def build_influential_part(self, coefficients: FloatArray) -> ShareLikelihood | None:
        def compute_log_densities(points: FloatArray) -> FloatArray:
            points = points[:, self._inverse_indices]
            return np.hstack(
                [
                    HomeRegressions(points, statistics, self.design.term_slices).compute_log_densities()
                    for statistics in self._statistics_batches
                ]
            )

        if not self._statistics_batches:
            return None
        ranking = np.argsort(-measure_nonlinearity(compute_log_densities, coefficients))
        part = copy.copy(self)
        part._set_homes(self._home_indices[ranking[:INFLUENTIAL_HOME_COUNT]])
        return part

    def compute_information(self, coefficients: FloatArray) -> FloatArray:
        """Use central differences in the global coefficients and in the homes' sums.

        Differences in every coefficient would take ten times as long, and their errors would not cancel along
        the ridges where end uses are confounded.
        """
        coefficients = coefficients[self._inverse_indices]
        steps = np.r_[
            DIFFERENCE_STEP * np.clip(abs(coefficients[:GLOBAL_COUNT]), 0.02, 0.2), SUM_DIFFERENCE_STEPS
        ]
        offsets = np.vstack([np.diag(steps), -np.diag(steps)])
        points = np.tile(coefficients, (len(offsets), 1))
        points[:, :GLOBAL_COUNT] += offsets[:, :GLOBAL_COUNT]
        term_slices = self.design.term_slices
        hessian = np.zeros((len(coefficients),) * 2)
        global_block, term_block = hessian[:GLOBAL_COUNT], hessian[GLOBAL_COUNT:, GLOBAL_COUNT:]
        sum_by_term = np.repeat(
            np.arange(SUM_COUNT), [term_slice.stop - term_slice.start for term_slice in term_slices]
        )
        for statistics in self._statistics_batches:
            gradients = HomeRegressions(
                points, statistics, term_slices, offsets[:, GLOBAL_COUNT:].T[..., None]
            ).compute_partial_gradients()
            grad_globals, grad_sums = (
                np.subtract(*np.split(gradient, 2, axis=1), dtype=float) for gradient in gradients
            )
            grad_sums /= 2 * steps[:, None]
            design = statistics.design_matrix.astype(float)
            global_block[:, :GLOBAL_COUNT] += (grad_globals / (2 * steps))[:, :GLOBAL_COUNT]
            for sum_index, term_slice in enumerate(term_slices):
                global_block[:, GLOBAL_COUNT:][:, term_slice] += (
                    grad_sums[sum_index, :GLOBAL_COUNT] @ design[term_slice].T
                )
                term_block[term_slice] += (
                    design[term_slice] @ (grad_sums[sum_index, GLOBAL_COUNT + sum_by_term] * design).T
                )
        hessian[GLOBAL_COUNT:, :GLOBAL_COUNT] = global_block[:, GLOBAL_COUNT:].T
        hessian = self._gather_matrix.T @ hessian @ self._gather_matrix
        # Without daily reads, two coefficients have no effect. Their rows hold only rounding errors, which
        # the surrogate would amplify when it scales the matrix by its diagonal.
        has_effect = np.diag(hessian) != 0
        return -self.weight * np.outer(has_effect, has_effect) * (hessian + hessian.T) / 2

    def _iter_regressions(self, coefficients: FloatArray) -> Iterator[tuple[slice, HomeRegressions]]:
        coefficients = coefficients[:, self._inverse_indices]
        for statistics in self._statistics_batches:
            for draw_slice in iter_chunks(len(coefficients), len(statistics.bill_counts), CHUNK_ELEMENTS):
                yield (
                    draw_slice,
                    HomeRegressions(coefficients[draw_slice], statistics, self.design.term_slices),
                )
