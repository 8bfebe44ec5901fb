"""K-fold cross-validation by refitting."""

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray, iter_chunks
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.diagnostics.common import sample_checked_homes
from recs_desktop.diagnostics.pointwise import compute_annual_log_densities, compute_log_mean_exp
from recs_desktop.diagnostics.refitting import refit_without_homes
from recs_desktop.inference.fit import Fit
from recs_desktop.schema.fuel_dataset import FuelDataset

FOLD_COUNT = 10


def assign_folds(dataset: FuelDataset) -> IndexArray:
    """Return each home's fold, or −1 if it is not fitted. The folds are stratified by cell."""
    shuffled = np.random.default_rng(0).permutation(dataset.fitted_homes)
    folds = np.full(len(dataset.annual_bills), -1)
    sorted_by_cell = shuffled[np.argsort(dataset.cells.index[shuffled], kind="stable")]
    folds[sorted_by_cell] = np.arange(len(shuffled)) % FOLD_COUNT
    return folds


@memoize_on_instance
def cross_validate(fit: Fit, *, progress: Progress = SILENT) -> tuple[FloatArray, FloatArray]:
    """Return each checked home's log predictive density and predicted bill, from a refit without its fold."""
    model = fit.model
    home_indices = sample_checked_homes(model.dataset)
    folds = assign_folds(model.dataset)
    elpd, predicted = np.empty((2, len(home_indices)))
    for fold in range(folds.max() + 1):
        progress.report(f"{model.title}: fold {fold + 1} of {FOLD_COUNT}", fold / FOLD_COUNT)
        draws = refit_without_homes(fit, np.flatnonzero(folds == fold), progress)
        held_out = np.flatnonzero(folds[home_indices] == fold)
        for chunk in iter_chunks(len(held_out), len(draws["beta"])):
            progress.raise_if_cancelled()
            indices = held_out[chunk]
            elpd[indices] = compute_log_mean_exp(
                compute_annual_log_densities(model, draws, home_indices[indices])
            )
            predicted[indices] = model.build_bill_distribution(draws, home_indices[indices]).mean.mean(axis=0)
    return elpd, predicted
