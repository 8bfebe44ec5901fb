"""Model V's prediction of held-out bills, for tests and benchmarks."""

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray, iter_chunks
from recs_desktop.estimation.seasonal.load_profiles import get_seasonal_model
from recs_desktop.estimation.seasonal.prediction import predict_use_by_basis
from recs_desktop.inference.fit import Fit
from recs_desktop.models.seasonal.bill_statistics import DAYS_PER_MONTH, compute_bill_noise_scales
from recs_desktop.models.seasonal.homes.allocation import HOME_BATCH_SIZE

PREDICTION_DRAWS = 50


def predict_bills(fit: Fit, home_index: IndexArray, start: IndexArray, end: IndexArray) -> FloatArray:
    """Return the expected amount of each bill in [`start`, `end`), given its home's bills in the fit.

    It is the home's load profile plus the autocorrelated part of the nearby bills' noise. The fit's weather
    must cover the dates.
    """
    seasonal_data = get_seasonal_model(fit).seasonal_data
    draws = fit.thin_draws(PREDICTION_DRAWS)
    predicted = np.empty(len(home_index))
    autocorrelation = draws["persistence"].mean()
    for rows in iter_chunks(len(home_index), 1, HOME_BATCH_SIZE):
        home_indices = home_index[rows]
        padded_bills = seasonal_data.pad_bills(home_indices)
        starts = np.column_stack([start[rows], padded_bills.start])
        ends = np.column_stack([end[rows], padded_bills.end])
        expected = (
            predict_use_by_basis(seasonal_data, draws, home_indices, starts, ends).sum(axis=0).mean(axis=0)
        )
        days = ends - starts
        base_load = days * (padded_bills.amount.sum(axis=1) / np.maximum(days[:, 1:].sum(axis=1), 1))[:, None]
        scales = np.maximum(compute_bill_noise_scales(expected, base_load, days), 1e-20)
        noise = (padded_bills.amount - expected[:, 1:]) / scales[:, 1:] * padded_bills.is_valid

        midpoints = (starts + ends) / 2
        is_valid = np.column_stack([np.ones(len(home_indices), bool), padded_bills.is_valid])
        correlations = autocorrelation ** (abs(midpoints[..., None] - midpoints[:, None]) / DAYS_PER_MONTH)
        correlations = np.where(
            is_valid[..., None] & is_valid[:, None], correlations, np.eye(is_valid.shape[1])
        )
        weights = np.linalg.solve(correlations[:, 1:, 1:], correlations[:, 1:, :1])[..., 0]
        predicted[rows] = np.maximum(
            expected[:, 0] + scales[:, 0] * np.vecdot(weights, noise.clip(-1, 1)), 0.0
        )
    return predicted
