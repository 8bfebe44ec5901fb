"""Kernel density estimates, including one from which no individual home's value can be recovered."""

import numpy as np

from recs_desktop.core.arrays import FloatArray

DENSITY_POINTS = 101
"""100 steps between rounded ends, so that the grid points are round numbers too."""
MICROAGGREGATION_SIZE = 5


def build_density_grid(values: FloatArray, tail_probability: float) -> FloatArray:
    """Return an evenly spaced grid over `values`, without `tail_probability` at each end.

    The ends are rounded, so that they disclose no individual value.
    """
    lower, upper = np.quantile(values, [tail_probability, 1 - tail_probability])
    step = 10.0 ** np.floor(np.log10((upper - lower) or abs(upper) or 1.0)) / 4
    return np.linspace(step * np.floor(lower / step), step * (np.floor(upper / step) + 1), DENSITY_POINTS)


def estimate_density(values: FloatArray, grid: FloatArray, weights: FloatArray | None = None) -> FloatArray:
    """Return a weighted Gaussian kernel density on the evenly spaced `grid`, with Silverman's bandwidth."""
    step = grid[1] - grid[0]
    if not len(values):
        return np.zeros(len(grid))
    quartiles = np.quantile(values, [0.25, 0.75])
    bandwidth = max(0.9 * (quartiles[1] - quartiles[0]) / 1.34 * len(values) ** -0.2, step)
    bin_centers = grid[0] + step * np.arange(-len(grid), 2 * len(grid))
    bin_range = (bin_centers[0] - step / 2, bin_centers[-1] + step / 2)
    mass = np.histogram(values, len(bin_centers), bin_range, weights=weights)[0]
    kernel = np.exp(-0.5 * ((grid[:, None] - bin_centers) / bandwidth) ** 2) / (
        bandwidth * np.sqrt(2 * np.pi)
    )
    return kernel @ mass / (len(values) if weights is None else weights.sum())


def estimate_home_density(
    values: FloatArray, grid: FloatArray, weights: FloatArray | None = None
) -> FloatArray:
    """Return a kernel density on `grid` of the microaggregated `values`.

    A kernel density can be deconvolved into its inputs. So the sorted values are first replaced by the
    weighted means of groups of at least `MICROAGGREGATION_SIZE`. Fewer values give a density of 0.
    """
    weights = np.ones(len(values)) if weights is None else weights
    values = values[weights > 0]
    weights = weights[weights > 0]
    if not (group_count := len(values) // MICROAGGREGATION_SIZE):
        return np.zeros(len(grid))
    order = np.argsort(values, kind="stable")
    values = values[order]
    weights = weights[order]
    groups = np.arange(len(values)) * group_count // len(values)
    means = np.bincount(groups, weights * values) / np.bincount(groups, weights)
    return estimate_density(means[groups], grid, weights)
