"""A simulated survey of annual bills with monthly sales, whose weather response is not the model's.

Heating and cooling are piecewise linear in noisy daily temperatures, with each home's own thermostat.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from recs_desktop import api
from recs_desktop.billing.weather.states import load_state_record
from recs_desktop.core.calendar import to_day_number

YEAR = 2016
STATES = ("GA", "MN", "OH", "TX", "VA")
LABELS = ("Space heating", "Air conditioning", "Water heating", "Lighting", "Unknown")
SPEC = {
    "layout": {
        "id": "id",
        "weight": "weight",
        "fuels": [
            {
                "bill": "y",
                "end_uses": [
                    {"column": f"x{index}", "label": label} for index, label in enumerate(LABELS, 1)
                ],
            }
        ],
    }
}


@dataclass(frozen=True)
class SalesSurvey:
    homes: pd.DataFrame
    sales: pd.DataFrame
    true_totals: np.ndarray
    true_months: np.ndarray
    """(end uses, 12)"""

    def fit(self, **options):
        defaults = {
            "spec": SPEC,
            "sales": self.sales,
            "year": YEAR,
            "models": "IV",
            "chains": 2,
            "draws": 300,
        }
        return api.fit(self.homes, **defaults | options)


@cache
def simulate_sales_survey(seed=0, homes_per_state=80, lag=0.3, biases=(0.65, 1.35, 1.0, 1.0, 1.2)):
    """`biases` are the true totals over the estimated ones."""
    rng = np.random.default_rng(seed)
    dates = pd.date_range(f"{YEAR - 3}-12-01", f"{YEAR + 2}-12-31")
    is_in_year = dates.year == YEAR
    darkness = np.cos(2 * np.pi * (dates.day_of_year.to_numpy() + 10) / 365)
    homes, sales, months = [], [], 0
    for state in STATES:
        temperatures = load_state_record(state).get_temperatures(to_day_number(dates))
        noise = pd.Series(rng.normal(0, 6, len(dates)))
        temperatures += (noise - noise.groupby(dates.to_period("M")).transform("mean")).to_numpy()
        thermostats = rng.normal(0, 4, (homes_per_state, 1))
        profiles = np.broadcast_arrays(
            0.9 * np.maximum(57 + thermostats - temperatures, 0),
            1.1 * np.maximum(temperatures - 67 - thermostats, 0),
            8 * (1 - 0.01 * (temperatures - temperatures.mean())),
            4 * (1 + 0.2 * darkness),
            np.full(len(dates), 12.0),
        )
        is_owner = rng.random((5, homes_per_state)) < np.array([[0.7], [0.9], [0.5], [1], [1]])
        scales = is_owner * rng.lognormal(0, 0.25, homes_per_state) * rng.lognormal(0, 0.3, is_owner.shape)
        daily_use = scales[..., None] * profiles
        use = daily_use[..., is_in_year].sum(axis=-1)
        estimates = use / np.array(biases)[:, None] * rng.lognormal(-0.045, 0.3, use.shape)
        columns = {f"x{index}": values for index, values in enumerate(estimates, 1)}
        homes.append(pd.DataFrame({"state": state, "weight": 100.0, "y": use.sum(axis=0), **columns}))
        monthly = pd.DataFrame(100 * daily_use.sum(axis=1).T, dates).resample("MS").sum()
        months += monthly.loc[str(YEAR)].to_numpy().T
        per_day = monthly.sum(axis=1) / monthly.index.days_in_month
        booked = ((1 - lag) * per_day + lag * per_day.shift()) * monthly.index.days_in_month
        booked = booked.iloc[1:] * rng.lognormal(0, 0.02, len(booked) - 1)
        columns = {"state": state, "year": booked.index.year, "month": booked.index.month}
        sales.append(pd.DataFrame(columns | {"amount": booked.round().to_numpy()}))
    homes = pd.concat(homes, ignore_index=True).rename_axis("id").reset_index()
    return SalesSurvey(homes, pd.concat(sales, ignore_index=True), months.sum(axis=1), months)
