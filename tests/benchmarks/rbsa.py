"""The 92 metered homes of RBSA as a survey, with annual totals, monthly bills or daily reads.

The study has no questionnaire, so ownership is read off the circuits, and the estimates are the built-in unit
energy consumptions for each home's state. Each home's station was inferred from its metered heating. Both
leak a little of the truth. The reads run from April 2012 to March 2013, so those of 2012 and their weather
are moved forward by 52 weeks, which fills the calendar year 2013 and keeps the weekdays.
"""

import os
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from recs_desktop import study
from recs_desktop.schema.data_schema import DataSchema

YEAR = 2013
DATE_SHIFT = pd.Timedelta(weeks=52)
FIRST_SHIFTED_DATE = pd.Timestamp(YEAR, 4, 1)
DEFAULT_STATION = "WASEATTL"
# Priors and settings are chosen on the half "training" only. Never change this seed.
SPLIT_SEED = 2012
# In kWh a year. A smaller circuit counts as absent, and a heating circuit between the two as a furnace's fan.
MIN_OWNED_KWH, MIN_ELECTRIC_HEATING_KWH = 30, 1000
THERMAL_CIRCUITS = ["heating", "cooling", "heat_pump"]
LABEL_BY_KIND = {
    "heating": "Space heating",
    "heat_pump": "Heat pump heating",
    "furnace_fan": "Furnace fans",
    "cooling": "Air conditioning",
    "water_heating": "Water heating",
    "refrigerators": "Refrigerators",
    "lighting": "Lighting",
    "cooking": "Cooking",
}
THERMAL_END_USES = [0, 1, 2, 3]
"""The indices of the end uses whose sum corresponds to that of `THERMAL_CIRCUITS`."""


@dataclass(frozen=True)
class RbsaSurvey:
    homes: pd.DataFrame
    """`id`, `station`, `state`, `annual_kwh`, and a column `has_KIND` for each key of `LABEL_BY_KIND`."""
    reads: pd.DataFrame
    """`id`, `date`, `total` and each circuit, in kWh. About 0.5% of the days are missing."""
    weather: pd.DataFrame
    """`station`, `date` and `tavg_c`."""
    metered: pd.DataFrame
    """Each circuit's annual kWh, in the order of `homes`."""

    @property
    def metered_thermal(self):
        """(homes,): heating and cooling together, in kWh a year."""
        return self.metered[THERMAL_CIRCUITS].sum(axis=1).to_numpy()

    def build_bills(self, resolution):
        """Return `id`, `start`, the exclusive `end` and `kwh`, for "daily" or "monthly" periods."""
        periods = self.reads["date"].dt.to_period({"daily": "D", "monthly": "M"}[resolution])
        means = self.reads.groupby(["id", periods])["total"].mean().reset_index()
        start, end = means["date"].dt.start_time, (means["date"] + 1).dt.start_time
        kwh = means["total"] * (end - start).dt.days
        return pd.DataFrame({"id": means["id"], "start": start, "end": end, "kwh": kwh})

    def build_schema(self, resolution):
        end_uses = [
            {"column": kind, "label": label, "typical": {"kind": kind, "owned": {"column": f"has_{kind}"}}}
            for kind, label in LABEL_BY_KIND.items()
        ]
        fuel = {"name": "Electricity", "unit": "kWh", "end_uses": end_uses}
        schema = {"id": "id", "fuels": [fuel], "questions": {"state": {"column": "state"}}}
        if resolution == "annual":
            fuel["bill"] = "annual_kwh"
        else:
            schema["bills"] = {"year": YEAR, "period": "up-to-end"}
        return msgspec.convert(schema, DataSchema)

    def load(self, resolution):
        """Return the loaded survey, with "annual", "monthly" or "daily" bills."""
        if resolution == "annual":
            return study.load(self.homes, self.build_schema(resolution))
        frames = {"bills": self.build_bills(resolution), "weather": self.weather}
        return study.load(self.homes.drop(columns="annual_kwh"), self.build_schema(resolution), frames=frames)


def read_rbsa(half="", directory=None):
    """Read all homes, or the half "training" or "test". `directory` defaults to data/rbsa in RECS_SHARED."""
    directory = directory or Path(os.environ["RECS_SHARED"], "data", "rbsa")
    homes = pd.read_csv(directory / "homes.csv").sort_values("id")
    if half:
        training_ids = np.random.default_rng(SPLIT_SEED).permutation(homes["id"])[: len(homes) // 2]
        homes = homes[homes["id"].isin(training_ids) == {"training": True, "test": False}[half]]
    reads = pd.read_csv(directory / "daily.csv.gz", parse_dates=["date"])
    reads = _shift_dates(reads[reads["id"].isin(homes["id"])], keeps_history=False)
    weather = _shift_dates(
        pd.read_csv(directory / "weather.csv.gz", parse_dates=["date"]), keeps_history=True
    )
    metered = 365 * reads.drop(columns="date").groupby("id").mean().reset_index(drop=True)

    stations = homes["inferred_station"].fillna(DEFAULT_STATION).to_numpy()
    has_circuit = metered > MIN_OWNED_KWH
    has_heater = has_circuit["heating"] & ~has_circuit["heat_pump"]
    ownership = {
        "heating": has_heater & (metered["heating"] > MIN_ELECTRIC_HEATING_KWH),
        "heat_pump": has_circuit["heat_pump"],
        "furnace_fan": has_heater & (metered["heating"] <= MIN_ELECTRIC_HEATING_KWH),
        "cooling": has_circuit["cooling"] | has_circuit["heat_pump"],
        "water_heating": has_circuit["water_heating"],
        "refrigerators": True,
        "lighting": True,
        "cooking": has_circuit["cooking"],
    }
    homes = pd.DataFrame(
        {
            "id": homes["id"].to_numpy(),
            "station": stations,
            "state": [station[:2] for station in stations],
            "annual_kwh": metered["total"],
            **{f"has_{kind}": 1 * is_owner for kind, is_owner in ownership.items()},
        }
    )
    return RbsaSurvey(homes, reads, weather, metered)


def _shift_dates(frame, keeps_history):
    """Replace the rows from `FIRST_SHIFTED_DATE` with those of 52 weeks earlier.

    With `keeps_history`, the rows before `YEAR` stay too.
    """
    shifted = frame.assign(date=frame["date"] + DATE_SHIFT)
    frame = pd.concat(
        [frame[frame["date"] < FIRST_SHIFTED_DATE], shifted[shifted["date"] >= FIRST_SHIFTED_DATE]]
    )
    years = frame["date"].dt.year
    return frame[(years == YEAR) | (keeps_history & (years < YEAR))].reset_index(drop=True)
