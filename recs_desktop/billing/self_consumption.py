"""The solar generation that a home uses itself, which its meter records neither as import nor as export."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recs_desktop.billing.audit import CleaningAudit
from recs_desktop.billing.bill_rows import BillRows, encode_days
from recs_desktop.billing.generation import JUNE_SOLSTICE, compute_generation_shares
from recs_desktop.core.arrays import BoolArray, FloatArray
from recs_desktop.core.calendar import DAYS_PER_YEAR

DAYLIGHT_AMPLITUDE_RATIO = 0.4
"""The annual amplitude of the share of daylight over that of generation. It gives days of 9 to 15 hours."""
GENERATION_SHAPE = 4
"""A gamma distribution with this shape has the coefficient of variation of a half sine wave, about 0.5."""
BISECTION_STEP_COUNT = 20
MIN_BATTERY_DAYS = 10
BATTERY_IMPORT_RATIO = 0.05
"""Without a battery, a night's imports hardly ever fall below this share of the home's mean daily imports."""
CENSORED_IMPORT_RATIO = 0.25
"""With a battery, imports below this share of that mean say little about the day's use."""


@dataclass(frozen=True, eq=False)
class DailySolarFlows:
    """One-day rows of exports and of gross generation, without duplicates. Their sign is ignored."""

    exports: BillRows
    production: BillRows

    def find_solar_homes(self, home_count: int) -> BoolArray:
        return np.bincount(self.exports.home, np.abs(self.exports.amount), home_count) > 0


def align_daily_flow(flow: BillRows, rows: BillRows) -> FloatArray:
    """Return the sum of `flow` for the home and day of each one-day row of `rows`; NaN where it has none."""
    sums = pd.Series(np.abs(flow.amount)).groupby(encode_days(flow.home, flow.start)).sum()
    return np.where(rows.days == 1, sums.reindex(encode_days(rows.home, rows.start)).to_numpy(), np.nan)


def estimate_self_consumption(
    imports: FloatArray, exports: FloatArray, daylight_shares: FloatArray
) -> FloatArray:
    """Estimate a day's self-consumed generation S from its imports I and exports E. All have shape (days,).

    The generation is G = E + S, and the load in daylight is D = φ (I + S), where φ is `daylight_shares`. At
    each moment the home consumes the smaller of generation and load. Within the day, the load is taken to be
    exponentially distributed, and the generation independently gamma distributed with shape k. The mean of
    their minimum is then S = D (1 − (1 + G / (k D))^−k), which is solved for S by bisection.
    """
    low = np.zeros(len(imports))
    high = (exports > 0) * imports.clip(0) * daylight_shares / (1 - daylight_shares)
    for _ in range(BISECTION_STEP_COUNT):
        middle = (low + high) / 2
        load = (daylight_shares * (imports + middle)).clip(1e-12)
        consumed = load * (1 - (1 + (exports + middle) / (GENERATION_SHAPE * load)) ** -GENERATION_SHAPE)
        is_too_low = consumed > middle
        low = np.where(is_too_low, middle, low)
        high = np.where(is_too_low, high, middle)
    return low


def _find_battery_days(rows: BillRows, exports: FloatArray) -> BoolArray:
    """Mark the days on which a battery supplied most of the use, which the meter therefore does not show."""
    mean_imports = np.bincount(rows.home, rows.amount) / np.bincount(rows.home).clip(1)
    row_means = mean_imports[rows.home]
    has_no_imports = (exports > 0) & (rows.amount < BATTERY_IMPORT_RATIO * row_means)
    has_battery = np.bincount(rows.home, has_no_imports) >= MIN_BATTERY_DAYS
    return has_battery[rows.home] & (rows.amount < CENSORED_IMPORT_RATIO * row_means)


def add_self_consumption(
    rows: BillRows,
    flows: DailySolarFlows,
    generation: FloatArray,
    amplitudes: FloatArray,
    audit: CleaningAudit,
) -> BillRows:
    """Add each day's self-consumed generation to `rows`, the one-day imports of homes with daily exports.

    It is the day's production less its exports where both are metered, and is otherwise estimated. The
    estimates of a home with an annual `generation` are scaled to agree with it. `generation` and the solar
    `amplitudes` have shape (homes,).
    """
    home_count = len(generation)
    exports = np.nan_to_num(align_daily_flow(flows.exports, rows))
    production = align_daily_flow(flows.production, rows)
    season = np.cos(2 * np.pi * (rows.start - JUNE_SOLSTICE) / DAYS_PER_YEAR)
    daylight_shares = 0.5 + DAYLIGHT_AMPLITUDE_RATIO * amplitudes[rows.home] * season
    estimates = estimate_self_consumption(rows.amount, exports, daylight_shares)

    billed_generation = generation[rows.home] * compute_generation_shares(rows, amplitudes)
    known_totals = np.bincount(rows.home, billed_generation - exports, home_count)
    estimated_totals = np.bincount(rows.home, estimates, home_count)
    is_scaled = (known_totals > 0) & (estimated_totals > 0)
    factors = np.divide(known_totals, estimated_totals, out=np.ones(home_count), where=is_scaled)
    is_metered = ~np.isnan(production)
    is_known = is_metered | is_scaled[rows.home]
    added = np.where(is_metered, (production - exports).clip(0), factors[rows.home] * estimates)

    is_censored = _find_battery_days(rows, exports) & ~is_known
    for step, mask in (("net", is_known), ("self_consumption", ~is_known & ~is_censored)):
        audit.count_rows(step, mask & (added > 0))
        audit.add_energy(step, rows.home, mask * added)
    return audit.exclude_rows(
        "battery", replace(rows, amount=rows.amount + added * ~is_censored), is_censored
    )
