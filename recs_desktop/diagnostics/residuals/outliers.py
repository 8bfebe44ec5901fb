"""Detection of homes with an outlying bill or a large influence on the fit."""

import numpy as np

from recs_desktop.core.arrays import BoolArray
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.diagnostics.common import compute_critical_z, sample_checked_homes
from recs_desktop.diagnostics.comparison.loo import refit_high_k_homes
from recs_desktop.diagnostics.residuals.quantile_residuals import (
    compute_quantile_residuals,
    compute_residuals,
)
from recs_desktop.inference.fit import Fit

MAX_COOKS_DISTANCE = 1.0


def find_outliers(fit: Fit, progress: Progress = SILENT) -> BoolArray:
    """Return for each checked home whether its residual is significant or its Cook's distance is too large.

    An outlier can mask itself by inflating its cell's σ, so any refit without the home is used.
    """
    home_indices = sample_checked_homes(fit.model.dataset)
    residuals = compute_residuals(fit, progress=progress)
    quantile_residuals = residuals.quantile.copy()
    for index, draws in refit_high_k_homes(fit, progress=progress).items():
        quantile_residuals[index] = compute_quantile_residuals(fit.model, draws, home_indices[[index]])[0]
    is_extreme = np.abs(quantile_residuals) > compute_critical_z(len(home_indices))
    return is_extreme | (residuals.cooks_distance > MAX_COOKS_DISTANCE)
