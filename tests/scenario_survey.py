"""A simulated survey of electricity and gas, whose estimates come from the built-in engineering model."""

import numpy as np
import pandas as pd

import recs_desktop as recs

HEAT_PUMPS = {
    "name": "Heat pumps",
    "homes": {"heating_fuel": "gas", "heating_equipment": "furnace"},
    "set": {"heating_fuel": "electric", "heating_equipment": "heat_pump"},
}
THERMOSTATS = {"name": "Thermostats", "add": {"winter_home": -2, "winter_away": -2, "winter_night": -2}}
QUESTIONS = ("floor_area", "people", "heating_degree_days", "heating_fuel", "water_fuel", "year_built")


def simulate_homes(count=160, seed=1):
    rng = np.random.default_rng(seed)
    area = rng.uniform(900, 3000, count).round()
    degree_days = rng.uniform(3000, 7000, count).round()
    has_gas = rng.random(count) < 0.6
    heat = 0.0055 * area * degree_days * rng.lognormal(0, 0.2, count)
    kwh = (4000 + 2 * area) * rng.lognormal(0, 0.2, count) + ~has_gas * (heat / 3.412 + 3000)
    therms = has_gas * (heat / 80 + 180)
    fuels = np.where(has_gas, "gas", "electric")
    return pd.DataFrame(
        {
            "id": np.arange(7001, 7001 + count),
            "weight": rng.uniform(50, 150, count).round(2),
            "zone": rng.choice(["North", "South"], count),
            "floor_area": area,
            "people": rng.integers(1, 6, count),
            "heating_degree_days": degree_days,
            "heating_fuel": fuels,
            "water_fuel": fuels,
            "year_built": rng.integers(1940, 2015, count),
            "kwh": kwh.round(),
            "therms": therms.round(),
        }
    )


def build_spec(questions=QUESTIONS):
    fuels = [
        {"name": "Electricity", "bill": "kwh"},
        {"name": "Natural gas", "unit": "therms", "bill": "therms"},
    ]
    mappings = {name: {"column": name} for name in questions}
    return {
        "layout": {"id": "id", "weight": "weight", "fuels": fuels, "questions": mappings},
        "reporting": {"prices": {"Electricity": 0.15, "Natural gas": 1.2}},
    }


def fit_survey(homes=None, spec=None):
    homes = simulate_homes() if homes is None else homes
    return recs.fit(homes, spec=spec or build_spec(), models="I", chains=2, draws=300)
