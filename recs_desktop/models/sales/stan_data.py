"""The part of stan/model_iv_data.stanfunctions that holds the monthly sales."""

from typing import Any

import numpy as np

from recs_desktop.models.priors import Priors
from recs_desktop.models.sales.likelihood import SalesLikelihood
from recs_desktop.models.sales.loadings import LOADING_COUNT, SHAPE_GROUP_SIZES, build_shape_priors


def build_sales_stan_data(
    likelihood: SalesLikelihood | None, priors: Priors, end_use_count: int
) -> dict[str, Any]:
    shape_priors = build_shape_priors(priors)
    data = {
        "has_sales": int(likelihood is not None),
        "minor_shape_count": SHAPE_GROUP_SIZES["warmth"],
        "shape_mean": np.concatenate([shape_priors[name].mean for name in SHAPE_GROUP_SIZES]),
        "shape_sd": np.concatenate(
            [np.diag(shape_priors[name].cholesky_factor) for name in SHAPE_GROUP_SIZES]
        ),
    }
    if likelihood is None:
        # JSON cannot give an empty array its shape, so Stan reads one region that it does not use.
        return data | {
            "G": 1,
            "loading_weights": np.zeros((1 + sum(SHAPE_GROUP_SIZES.values()), LOADING_COUNT, end_use_count)),
            "region_sums": np.zeros((1, 2, end_use_count)),
            "loading_multipliers": np.zeros((1, LOADING_COUNT, end_use_count)),
            "share_projections": np.zeros((1, 2, LOADING_COUNT)),
            "sales_shares": np.zeros(2),
            "sales_covariance": np.eye(2),
        }
    regions = likelihood.has_sales
    rows = np.repeat(regions, 2)
    return data | {
        "G": int(regions.sum()),
        "loading_weights": likelihood.loadings.parameter_weights,
        "region_sums": likelihood.estimate_sums[regions] / likelihood.estimate_sums.sum(),
        "loading_multipliers": likelihood.loadings.multipliers[regions],
        "share_projections": likelihood.projections[regions],
        "sales_shares": likelihood.observed_shares[regions].ravel(),
        "sales_covariance": likelihood.errors.covariance[np.ix_(rows, rows)],
    }
