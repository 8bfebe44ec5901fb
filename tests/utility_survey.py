"""A simulated utility's appliance survey and billing file. Its true end uses share no formula with the
product.

Each seed gives another utility, with its own bias in each end use. Household behavior is correlated with
ownership, some responses are wrong or missing, and the survey does not ask about every end use.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from recs_desktop.schema.data_schema import DataSchema, Fuel, Join, SolarColumns

DISTRICTS = pd.DataFrame(
    {"customers": [18_000, 8_000, 4_000], "hdd": [3300, 4400, 5900], "cdd": [1700, 1200, 650]},
    index=["Valley", "Foothills", "Highlands"],
)
TRUE_USES_BY_LABEL = {
    "ownership": {
        "Space heating": ["resistance"],
        "Heat pump heating": ["heat_pump", "heat_pump_blower"],
        "Furnace fans": ["furnace_blower"],
        "Central air conditioning": ["central_ac", "ac_blower"],
        "Room air conditioning": ["room_ac"],
        "Pool pumps": ["pool"],
    },
    "engineering": {
        "Space heating": ["resistance", "heat_pump"],
        "Air conditioning": ["central_ac", "room_ac"],
        "Furnace fans": ["furnace_blower", "heat_pump_blower", "ac_blower"],
        "Swimming pools": ["pool"],
    },
    "both": {
        "Water heating": ["hot_water"],
        "Refrigerators": ["fridge"],
        "Freezers": ["freezer"],
        "Cooking": ["range"],
        "Clothes dryers": ["dryer"],
        "Lighting": ["lights"],
        "Hot tubs": ["spa"],
        "Electric vehicles": ["car"],
    },
}
"""For each estimate source, the true end uses that make up each of its labeled end uses."""


@dataclass(frozen=True)
class UtilitySurvey:
    homes: pd.DataFrame
    billing: pd.DataFrame
    """Shuffled, with another name for the ID. Solar homes' kWh are net, and may be negative."""
    population: pd.DataFrame
    """Every customer's true kWh by use."""

    def compute_true_uec(self, estimate_source):
        """Return the population's true kWh per owner by label, for "ownership" or "engineering"."""
        uses = {
            label: self.population[parts].sum(axis=1)
            for label, parts in (TRUE_USES_BY_LABEL[estimate_source] | TRUE_USES_BY_LABEL["both"]).items()
        }
        return {label: kwh[kwh > 0].mean() for label, kwh in uses.items()}

    def write_files(self, directory: Path):
        """Write the survey's workbook and the billing file, and return their paths."""
        paths = directory / "Simulated appliance survey.xlsx", directory / "Simulated billing.csv"
        self.homes.to_excel(paths[0], sheet_name="Responses", index=False)
        self.billing.to_csv(paths[1], index=False)
        return paths

    @property
    def joined(self):
        return self.homes.merge(self.billing.rename(columns={"Acct No": "Account"}), on="Account")

    @staticmethod
    def build_schema(billing: Path | None = None):
        """Return every role but the end uses: for the workbook with `billing`, or else for `joined`."""
        return DataSchema(
            id="Account",
            weight="Expansion",
            strata="District",
            fuels=(Fuel(bill="Annual kWh", solar=SolarColumns(size="PV kW")),),
            joins=(Join(str(billing), "Acct No"),) if billing else (),
        )


def _simulate_customers(rng):
    districts = DISTRICTS.loc[np.repeat(DISTRICTS.index, DISTRICTS["customers"])]
    customer_count = len(districts)
    wealth = rng.normal(size=customer_count)
    is_apartment = rng.random(customer_count) < 0.18

    def draw_ownership(share, wealth_effect=0.5):
        return rng.logistic(size=customer_count) < np.log(share / (1 - share)) + wealth_effect * wealth

    heat = rng.choice(
        ["Gas furnace", "Electric baseboard", "Heat pump", "Wood stove"],
        customer_count,
        p=[0.55, 0.17, 0.22, 0.06],
    )
    has_gas = heat == "Gas furnace"
    has_central_ac = draw_ownership(0.55) | (heat == "Heat pump")
    return pd.DataFrame(
        {
            "district": districts.index,
            "hdd": districts["hdd"].to_numpy(),
            "cdd": districts["cdd"].to_numpy(),
            "wealth": wealth,
            "is_apartment": is_apartment,
            "area": np.where(is_apartment, 900, 1850)
            * np.exp(0.2 * wealth + rng.normal(0, 0.25, customer_count)),
            "people": 1 + rng.poisson(np.where(is_apartment, 0.9, 1.7)),
            "built": rng.integers(1935, 2020, customer_count),
            "heat": heat,
            "central_ac": has_central_ac,
            "room_ac": ~has_central_ac * rng.binomial(3, 0.3, customer_count),
            "hot_water": rng.random(customer_count) < np.where(has_gas, 0.2, 0.8),
            "range": rng.random(customer_count) < np.where(has_gas, 0.5, 0.9),
            "dryer": np.where(
                draw_ownership(0.85), np.where(has_gas & draw_ownership(0.35, 0), "Gas", "Electric"), "None"
            ),
            "fridge": 1 + (draw_ownership(0.3) & ~is_apartment),
            "freezer": draw_ownership(0.35),
            "pool": draw_ownership(0.1, 0.8) & ~is_apartment,
            "spa": draw_ownership(0.07, 0.8) & ~is_apartment,
            "car": draw_ownership(0.07, 0.8),
        }
    )


def _simulate_true_uses(rng, home):
    customer_count = len(home)
    heat_loss = (
        (home.area + 500)
        * np.where(home.is_apartment, 0.6, 1)
        * np.interp(home.built, [1950, 2015], [1.25, 0.7])
    )
    heating_demand = np.maximum(home.hdd - 600, 0)
    cooling_demand = home.cdd + 150
    expected_kwh = {
        "resistance": (home.heat == "Electric baseboard") * 9.5e-4 * heat_loss * heating_demand,
        "heat_pump": (home.heat == "Heat pump")
        * 5.5e-4
        * heat_loss
        * heating_demand
        * (home.hdd / 4000) ** 0.3,
        "central_ac": home.central_ac * (7e-4 * heat_loss * cooling_demand + 90 * home.people),
        "furnace_blower": (home.heat == "Gas furnace") * 5e-5 * heat_loss * heating_demand,
        "heat_pump_blower": (home.heat == "Heat pump") * 6e-5 * heat_loss * heating_demand,
        "ac_blower": home.central_ac * 1.3e-4 * heat_loss * cooling_demand,
        "room_ac": np.sqrt(home.room_ac) * 0.55 * cooling_demand,
        "hot_water": home.hot_water * (900 + 750 * home.people),
        "fridge": 620 + 750 * (home.fridge - 1),
        "freezer": home.freezer * 480,
        "range": home["range"] * (280 + 60 * home.people),
        "dryer": (home.dryer == "Electric") * 290 * np.minimum(home.people, 5),
        "lights": 250 + 0.3 * home.area + 70 * home.people,
        "pool": home.pool * 2200,
        "spa": home.spa * 1900,
        "car": home.car * 2900,
        "unasked": 1300 + 350 * home.people + 0.35 * home.area,
    }
    home_factor = np.exp(0.04 * home.wealth + rng.normal(0, 0.17, customer_count))
    return pd.DataFrame(
        {
            use: kwh * home_factor * rng.lognormal(0, 0.2) * rng.gamma(8, 1 / 8, customer_count)
            for use, kwh in expected_kwh.items()
        }
    )


def _simulate_responses(rng, home):
    home_count = len(home)

    def underreport(column):
        return home[column] & (rng.random(home_count) > 0.02)

    def add_nonresponse(responses):
        return pd.Series(responses, home.index).mask(rng.random(home_count) < 0.015)

    customers = home.district.map(DISTRICTS["customers"])
    return pd.DataFrame(
        {
            "Account": [f"A{number:06d}" for number in home.index],
            "District": home.district,
            "Expansion": customers / home.groupby("district").district.transform("size"),
            "HDD": home.hdd,
            "CDD": home.cdd,
            "Dwelling type": np.where(home.is_apartment, "Apartment", "Detached house"),
            "Living area (sq ft)": add_nonresponse(
                (home.area * rng.lognormal(0, 0.12, home_count)).round(-1)
            ),
            "Occupants": home.people,
            "Yr built": add_nonresponse(home.built),
            "Main heat": home.heat,
            "Central AC": add_nonresponse(np.where(underreport("central_ac"), "Yes", "No")),
            "Window AC units": home.room_ac,
            "Elec water heater": home.hot_water,
            "Range fuel": np.where(home["range"], "Electric", "Gas"),
            "Clothes dryer": home.dryer.replace("None", "No dryer"),
            "Fridges": home.fridge,
            "Freezer": np.where(underreport("freezer"), 1, 2),
            "Pool": np.where(home.pool, "Y", "N"),
            "Hot tub": pd.Series("x", home.index).where(underreport("spa")),
            "EV": home.car.astype(int),
        }
    )


def simulate_utility(seed=1, home_count=900):
    """Draw equal samples from three districts of unequal size. One home in twenty has solar panels."""
    rng = np.random.default_rng(seed)
    customers = _simulate_customers(rng)
    truth = _simulate_true_uses(rng, customers)
    district_size = home_count // len(DISTRICTS)
    sample = customers.groupby("district").sample(
        district_size, replace=district_size > 4_000, random_state=rng
    )
    consumption = truth.loc[sample.index].sum(axis=1).to_numpy()
    sample = sample.reset_index(drop=True)
    responses = _simulate_responses(rng, sample)
    has_panels = rng.permutation(len(sample)) < round(0.05 * len(sample))
    size = has_panels * rng.uniform(3, 9, len(sample)).round(1)
    net = consumption - size * rng.normal(1400, 110, len(sample))
    billing = pd.DataFrame({"Acct No": responses["Account"], "Annual kWh": net.round()})
    return UtilitySurvey(responses.assign(**{"PV kW": size}), billing.sample(frac=1, random_state=rng), truth)
