"""Ranking of fits by their expected log predictive density (elpd)."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.core.errors import UserError
from recs_desktop.schema.fuel_dataset import FuelDataset

# A smaller difference in elpd is negligible, and its standard error is unreliable.
MIN_ELPD_DIFFERENCE = 4.0


@dataclass(frozen=True)
class RankedFit:
    name: str
    elpd: float
    se: float
    difference: float
    """The elpd minus that of the best fit, so at most 0."""
    se_difference: float

    @property
    def is_clearly_worse(self) -> bool:
        return -self.difference > max(MIN_ELPD_DIFFERENCE, 2 * self.se_difference)


def rank_by_elpd(scores: Mapping[str, FloatArray], home_count: int) -> list[RankedFit]:
    """Rank fits by their pointwise `scores`, best first, with sums scaled to `home_count` homes."""

    def estimate_total(values: FloatArray) -> tuple[float, float]:
        se = home_count * values.std(ddof=1) / np.sqrt(len(values))
        return float(home_count * values.mean()), float(se)

    names = sorted(scores, key=lambda name: -scores[name].mean())
    return [
        RankedFit(name, *estimate_total(scores[name]), *estimate_total(scores[name] - scores[names[0]]))
        for name in names
    ]


def require_same_homes(datasets: Mapping[str, FuelDataset]) -> None:
    """Raise a UserError unless `datasets` have identical bills, which a comparison of elpd requires."""
    (first_name, first), *others = datasets.items()
    for name, other in others:
        first_bills = first.annual_bills[first.fitted_homes]
        other_bills = other.annual_bills[other.fitted_homes]
        if first.fuel.unit != other.fuel.unit:
            reason = f"one has bills in {first.fuel.unit} and the other in {other.fuel.unit}"
        elif len(first_bills) != len(other_bills):
            reason = f"one was fitted to {len(first_bills):,} homes and the other to {len(other_bills):,}"
        elif mismatch_count := np.count_nonzero(~np.isclose(first_bills, other_bills, rtol=1e-9, atol=0.0)):
            reason = (
                f"their bills differ, or are in a different order, in {mismatch_count:,} of "
                f"{len(first_bills):,} homes"
            )
        else:
            continue
        raise UserError(
            f"{first_name} and {name} cannot be compared: {reason}. "
            "Predictive scores are comparable only on the same homes, so use the same data and filters."
        )
