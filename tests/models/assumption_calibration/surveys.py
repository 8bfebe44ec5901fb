"""A simulated survey whose electricity and gas come from the built-in model with changed assumptions."""

import numpy as np
import pandas as pd
from msgspec.structs import replace

from recs_desktop import study
from recs_desktop.engineering.assumption_priors import build_assumption_space
from recs_desktop.schema.data_schema import DataSchema, Fuel
from recs_desktop.schema.responses import ResponseMapping

TRUE_ASSUMPTIONS = {"electric_heat_shell": 0.65, "person_draw": 26.0}
UNCERTAIN_KEYS = (
    *TRUE_ASSUMPTIONS,
    "tank_temperature",
    "window_area",
    "first_draw",
    "pipe_waste",
    "pool_pump",
)
COLUMNS = ("people", "floor_area", "heating_degree_days", "heating_fuel", "water_fuel", "pool")
SCHEMA = DataSchema(
    id="home",
    fuels=(Fuel("Electricity", "kWh", "kwh"), Fuel("Natural gas", "therms", "therms")),
    questions={name: ResponseMapping(name) for name in COLUMNS},
)


def fix_other_assumptions():
    """Return the prior overrides that fix all but `UNCERTAIN_KEYS`, which makes the screening fast."""
    return {key: {"sd": 0.0} for key in build_assumption_space({}, {}).keys if key not in UNCERTAIN_KEYS}


def simulate_homes(home_count=300, seed=0):
    """Two homes have a pool, so that end use is rare enough to be withheld."""
    rng = np.random.default_rng(seed)
    heating_fuel = rng.choice(["gas", "electric"], home_count)
    frame = pd.DataFrame(
        {
            "home": np.arange(home_count) + 1,
            "people": rng.integers(1, 7, home_count),
            "floor_area": rng.uniform(900, 3000, home_count).round(),
            "heating_degree_days": rng.uniform(2000, 7000, home_count).round(),
            "heating_fuel": heating_fuel,
            "water_fuel": np.where(rng.random(home_count) < 0.6, heating_fuel, "electric"),
            "pool": (np.arange(home_count) < 2).astype(int),
            "kwh": rng.uniform(9000, 20_000, home_count),
            "therms": rng.uniform(600, 1100, home_count) * (heating_fuel == "gas"),
        }
    )
    for dataset in study.load(frame, replace(SCHEMA, assumptions=TRUE_ASSUMPTIONS)).datasets:
        frame[dataset.fuel.bill] = dataset.estimates.sum(axis=1) * rng.gamma(100, 0.01, home_count)
    return frame
