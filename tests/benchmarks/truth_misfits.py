"""Simulated surveys that share none of Model IV's assumptions.

Each end use follows floor area, occupants and climate in its own way, so no one size describes a home.
Noise is lognormal, the biases are wider than the priors expect, and each scenario adds one misspecification.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from recs_desktop.datasets.simulated.annual import END_USES
from tests.benchmarks.truth_scenarios import HOME_COUNT, build_generic_table

# Share of energy and of owners: space heating, water heating, cooking, dryers, pools, and the residual.
GAS = ((66, 0.85), (23, 0.8), (3.5, 0.55), (1.5, 0.25), (2, 0.04), (4, 1.0))
# Indices in END_USES of what a household chooses to own, such as a freezer or a pool.
OPTIONAL = (5, 6, 8, 9, 11, 14, 15, 16, 17, 19, 20, 21, 23)


@dataclass
class SimulatedHomes:
    """Arrays are (homes, end uses)."""

    rng: np.random.Generator
    frame: pd.DataFrame
    owned: np.ndarray
    expected: np.ndarray
    """What a perfect engineering model would give each home, were it an owner."""
    used: np.ndarray
    """What each home would use, were it an owner."""

    @property
    def truth(self):
        return self.used * self.owned

    def to_raw_table(self, truth=None, reported=None, modeled=None):
        rng = self.rng
        end_use_count = self.owned.shape[1]
        bias = np.append(
            rng.lognormal(0, 0.3, end_use_count - 1), np.exp(rng.uniform(np.log(0.7), np.log(3.5)))
        )
        estimates = (self.expected if modeled is None else modeled) / bias
        estimates *= _sample_noise(rng, rng.uniform(0.1, 0.4, end_use_count), estimates.shape)
        estimates *= self.owned if reported is None else reported
        return build_generic_table(self.frame, estimates, self.truth if truth is None else truth)


def _sample_noise(rng, sd, shape):
    return rng.lognormal(-np.square(sd) / 2, sd, shape)


def _simulate_homes(seed, end_uses=END_USES, optional=(), habit_sd=0.2, home_count=HOME_COUNT):
    """A household's habit moves all its use, and makes it likelier to own the `optional` end uses."""
    rng = np.random.default_rng([seed, 2])
    totals, saturations = np.array(end_uses, dtype=float).T
    shape = (home_count, len(totals))
    housing = rng.choice(5, home_count, p=[0.05, 0.65, 0.08, 0.07, 0.15])
    division = rng.integers(10, size=home_count)
    log_area = np.log([0.7, 1.25, 0.9, 0.6, 0.5])[housing] + rng.normal(0, 0.35, home_count)
    log_people = np.log1p(rng.poisson(1.5 * np.exp(0.4 * log_area)))
    log_effects = np.outer(log_area, rng.uniform(0.1, 0.9, len(totals)))
    log_effects += np.outer(log_people, rng.uniform(0, 0.7, len(totals)))
    coldness = np.linspace(-0.6, 0.6, 10)[division]
    log_effects[:, 0] += coldness
    if len(totals) > len(GAS):
        log_effects[:, 1] -= coldness

    habit = rng.standard_normal((home_count, 1))
    loading = np.zeros(len(totals))
    loading[list(optional)] = rng.uniform(0.2, 0.7, len(optional))
    owned = loading * habit + np.sqrt(1 - loading**2) * rng.standard_normal(shape) > ndtri(1 - saturations)
    expected = np.exp(log_effects) * _sample_noise(rng, 0.35, shape)
    expected *= 11_000 * totals / totals.sum() / saturations / expected.mean(axis=0)
    usage_sd = np.append(rng.uniform(0.2, 0.6, len(totals) - 1), 0.8)
    used = expected * np.exp(habit_sd * habit - habit_sd**2 / 2) * _sample_noise(rng, usage_sd, shape)
    weights = rng.lognormal(np.log(18_000), 0.45, home_count)
    frame = pd.DataFrame({"NWEIGHT": weights, "TYPEHUQ": housing + 1, "DIVISION": division + 1})
    return SimulatedHomes(rng, frame, owned, expected, used)


def simulate_habits(seed, home_count=HOME_COUNT):
    """Owners of optional appliances use more of everything."""
    return _simulate_homes(seed, optional=OPTIONAL, habit_sd=0.28, home_count=home_count).to_raw_table()


def simulate_misreporting(seed):
    """Of each end use's owners 3% to 15% deny it, and about as many others claim it."""
    homes = _simulate_homes(seed)
    rng = homes.rng
    owned = homes.owned
    denied = rng.uniform(0.03, 0.15, owned.shape[1])
    share = owned.mean(axis=0)
    claimed = np.minimum(denied * share / np.maximum(1 - share, 1e-9), 0.2)
    denied[share == 1] = 0
    return homes.to_raw_table(reported=owned ^ (rng.random(owned.shape) < np.where(owned, denied, claimed)))


def simulate_wrong_shape(seed):
    """Each estimate is a power, from 0.4 to 1.7, of what it should be, and some stop at a ceiling."""
    homes = _simulate_homes(seed)
    rng = homes.rng
    end_use_count = homes.owned.shape[1]
    distorted = homes.expected ** np.exp(rng.uniform(np.log(0.4), np.log(1.7), end_use_count))
    distorted = np.minimum(
        distorted, np.where(rng.random(end_use_count) < 0.3, np.quantile(distorted, 0.7, axis=0), np.inf)
    )
    return homes.to_raw_table(modelled=distorted * homes.expected.mean(axis=0) / distorted.mean(axis=0))


def simulate_gas(seed):
    """Six end uses, one of them dominant. One heated home in 25 does not know that it heats with gas."""
    homes = _simulate_homes(seed, GAS, optional=(2, 3, 4))
    reported = homes.owned.copy()
    reported[homes.rng.random(len(reported)) < 0.04, 0] = False
    return homes.to_raw_table(reported=reported)


def simulate_outlier_bills(seed):
    """Misplaced decimal points, near-empty homes, solar panels, and large loads that nobody reported.

    No method here corrects a bill, so the truth is the true split of the bill as it was recorded.
    """
    homes = _simulate_homes(seed)
    rng = homes.rng
    truth = homes.truth
    error_type = rng.choice(6, len(truth), p=[0.945, 0.003, 0.007, 0.02, 0.02, 0.005])
    empty = rng.uniform(0.02, 0.2, len(truth))
    solar = rng.uniform(0.05, 0.6, len(truth))
    truth *= np.choose(error_type, [1, 10, 0.1, empty, solar, 1])[:, None]
    truth[:, -1] += (error_type == 5) * rng.uniform(10_000, 40_000, len(truth))
    return homes.to_raw_table(truth)


MISFITS = {
    "habits": simulate_habits,
    "misreported": simulate_misreporting,
    "wrong shape": simulate_wrong_shape,
    "gas": simulate_gas,
    "odd bills": simulate_outlier_bills,
}
