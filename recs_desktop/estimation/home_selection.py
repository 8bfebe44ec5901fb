"""Selection of the homes that a total includes, and weighted subsamples of them."""

import numpy as np

from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray, iter_chunks, split_by_group
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.io.levels import build_levels
from recs_desktop.schema.fuel_dataset import FuelDataset, HomeStatus


def is_fuel_user(home_statuses: IndexArray) -> BoolArray:
    return (home_statuses != HomeStatus.NON_USER) & (home_statuses != HomeStatus.ZERO_BILL)


def find_fuel_users(dataset: FuelDataset) -> IndexArray:
    """Return the indices of the homes that contribute a nonzero amount to a total."""
    return np.flatnonzero(is_fuel_user(dataset.home_statuses))


@memoize_on_instance
def split_homes_by_level(dataset: FuelDataset, columns: tuple[str, ...]) -> list[IndexArray]:
    """Return the home indices of each level of the breakdown by `columns`."""
    levels = build_levels(dataset.raw_table, columns)
    return split_by_group(np.arange(len(dataset.annual_bills)), levels.index, len(levels.codes))


def draw_subsample(
    dataset: FuelDataset, home_indices: IndexArray, sample_size: int
) -> tuple[IndexArray, FloatArray]:
    """Return the indices and weights of at most `sample_size` homes that represent `home_indices`.

    Homes are sampled with probability proportional to their shares of the end uses' totals over
    `home_indices`, so that rare and common end uses are represented equally well.
    """
    weights = dataset.design.weights[home_indices]
    if len(home_indices) <= sample_size:
        return home_indices, weights
    size_measures = weights * (_compute_total_shares(dataset, home_indices) + 1 / weights.sum())
    sampled, multipliers = sample_by_size(size_measures, sample_size)
    return home_indices[sampled], weights[sampled] * multipliers


def sample_by_size(sizes: FloatArray, sample_size: int) -> tuple[IndexArray, FloatArray]:
    """Return at most `sample_size` indices into `sizes`, and their reciprocal inclusion probabilities.

    This is systematic sampling in a random order, with probability proportional to size. If there are at most
    `sample_size` sizes, all are returned.
    """
    if len(sizes) <= sample_size:
        return np.arange(len(sizes)), np.ones(len(sizes))
    probabilities = np.minimum(sample_size * sizes / sizes.sum(), 1.0)
    rng = np.random.default_rng(0)
    order = rng.permutation(len(sizes))
    counts = np.floor(rng.random() + np.cumulative_sum(probabilities[order], include_initial=True))
    sampled = np.sort(order[np.diff(counts) > 0])
    return sampled, 1 / probabilities[sampled]


def _compute_total_shares(dataset: FuelDataset, home_indices: IndexArray) -> FloatArray:
    """Return for each of `home_indices` the sum, over end uses, of its estimate over their weighted total."""
    estimates = dataset.estimates
    chunks = [home_indices[chunk] for chunk in iter_chunks(len(home_indices), estimates.shape[1])]
    totals = np.sum([dataset.design.weights[rows] @ estimates[rows] for rows in chunks], axis=0)
    reciprocals = 1 / np.where(totals > 0, totals, np.inf)
    return np.concatenate([estimates[rows] @ reciprocals for rows in chunks])
