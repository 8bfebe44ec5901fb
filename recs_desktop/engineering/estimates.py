"""The entry points of the engineering model, which estimate every end use of every fuel."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import FloatArray, iter_chunks
from recs_desktop.core.progress import Progress
from recs_desktop.engineering import appliances, devices, water
from recs_desktop.engineering.assumptions import EngineeringParameters
from recs_desktop.engineering.characteristics import HomeCharacteristics
from recs_desktop.engineering.cooling import estimate_air_appliances, estimate_air_conditioning
from recs_desktop.engineering.degree_days import build_temperature_bins
from recs_desktop.engineering.envelope import build_envelope
from recs_desktop.engineering.fuels import (
    AMBIENT_HEAT,
    COMBUSTION_FUELS,
    NON_ELECTRIC_FUELS,
    load_built_in_fuels,
)
from recs_desktop.engineering.heating import estimate_space_heating
from recs_desktop.engineering.regions import get_regional_factor
from recs_desktop.engineering.units import ANNUAL_HOURS, BTU_PER_KWH

HOME_BATCH_SIZE = 20_000


def estimate_end_uses(
    homes: HomeCharacteristics, parameters: EngineeringParameters
) -> dict[str, dict[str, FloatArray]]:
    """Return each home's annual energy by fuel type and end use.

    The keys and units are those of resources/engineering/end_uses.toml. The key `AMBIENT_HEAT` has the kWh
    that heat pumps take from outdoors for "heating" and "water_heating".
    """
    weather = build_temperature_bins(homes["heating_degree_days"], homes["cooling_degree_days"], parameters)
    envelope = build_envelope(homes, parameters)
    indoor_kwh = {
        "refrigerators": appliances.estimate_refrigerators(homes, weather, parameters),
        "cooking": appliances.estimate_cooking(homes, "electric", parameters),
        "small_kitchen": appliances.estimate_small_kitchen(homes, parameters),
        "lighting": devices.estimate_lighting(homes, parameters),
        "televisions": devices.estimate_televisions(homes, parameters),
        "computers": devices.estimate_computers(homes, parameters),
        "unknown": devices.estimate_residual_electricity(homes, parameters),
    }
    indoor_kwh["lighting"] *= get_regional_factor(homes, "lighting", parameters)
    for name in ("small_kitchen", "televisions", "computers", "unknown"):
        indoor_kwh[name] *= get_regional_factor(homes, "plug_loads", parameters)
    internal_gains = parameters["person_heat"] * homes["people"]
    internal_gains += parameters["appliance_heat"] * sum(indoor_kwh.values()) * BTU_PER_KWH / ANNUAL_HOURS
    heating = estimate_space_heating(homes, envelope, weather, internal_gains, parameters)
    cooling = estimate_air_conditioning(homes, envelope, weather, internal_gains, parameters)
    hot_water = water.estimate_water_heating(homes, weather, parameters)
    pool_kwh, pool_kbtu = water.estimate_pools(homes, weather, parameters)
    tub_kwh, tub_kbtu = water.estimate_hot_tubs(homes, weather, parameters)
    electricity = {
        **indoor_kwh,
        **appliances.estimate_cleaning_appliances(homes, parameters),
        **estimate_air_appliances(homes, weather, parameters),
        "heating": heating.kwh,
        "cooling": cooling.kwh,
        "air_handlers": heating.fan_kwh + cooling.fan_kwh,
        "water_heating": hot_water.kwh,
        "freezers": appliances.estimate_freezers(homes, weather, parameters),
        "pools": pool_kwh,
        "hot_tubs": tub_kwh,
        "vehicles": devices.estimate_vehicles(homes, parameters),
        "other_reported": devices.estimate_other_reported(homes, parameters),
    }
    fuels = {
        fuel: {"heating": heating.fuel_kbtu[fuel], "water_heating": hot_water.fuel_kbtu[fuel]}
        for fuel in NON_ELECTRIC_FUELS
    }
    for fuel, kbtu in fuels.items():
        # Every home can have a residual: one with no bill and no other end use is still a non-user.
        kbtu["unknown"] = np.full(len(internal_gains), parameters["unknown_gas"])
        if fuel in homes.categorical["cooktop_fuel"].categories:
            kbtu["cooking"] = appliances.estimate_cooking(homes, fuel, parameters)
        if fuel in COMBUSTION_FUELS:
            kbtu["dryers"] = appliances.compute_dryer_loads(homes, fuel, parameters) * parameters["gas_dryer"]
            kbtu["pools"] = homes.categorical["pool_fuel"].get_share(fuel) * pool_kbtu
            kbtu["hot_tubs"] = homes.categorical["hot_tub_fuel"].get_share(fuel) * tub_kbtu
    oil = fuels["oil"]
    oil["unknown"] += oil["pools"] + oil["hot_tubs"]
    gas = fuels["gas"]
    has_gas_appliance = np.any([kbtu > 0 for name, kbtu in gas.items() if name != "unknown"], axis=0)
    uses_gas = homes.get_or_default("uses_gas", has_gas_appliance.astype(float))
    gas["unknown"] = devices.estimate_residual_gas(homes, parameters)
    return {
        "electricity": electricity,
        **fuels,
        "gas": {name: uses_gas * kbtu for name, kbtu in gas.items()},
        AMBIENT_HEAT: {"heating": heating.ambient_kwh, "water_heating": hot_water.ambient_kwh},
    }


def build_estimate_frame(
    read_batch: Callable[[slice], HomeCharacteristics],
    row_index: pd.Index,
    parameters: EngineeringParameters,
    progress: Progress,
    fuel_types: Iterable[str] = ("electricity", *COMBUSTION_FUELS),
) -> pd.DataFrame:
    """Return a frame indexed by `row_index`, with a column of estimates for each end use of `fuel_types`.

    `read_batch` returns the characteristics of the homes in a slice of `row_index`.
    """
    fuels = {fuel_type: load_built_in_fuels()[fuel_type] for fuel_type in fuel_types}
    columns = {
        fuel.get_column_name(end_use): (key, end_use)
        for key, fuel in fuels.items()
        for end_use in fuel.end_uses
    }
    values = np.empty((len(columns), len(row_index)))
    for batch in iter_chunks(len(row_index), 1, HOME_BATCH_SIZE):
        progress.report("Computing the engineering estimates", batch.start / len(row_index))
        energy = estimate_end_uses(read_batch(batch), parameters)
        values[:, batch] = [energy[fuel][end_use] for fuel, end_use in columns.values()]
    return pd.DataFrame(values.T, index=row_index, columns=list(columns), copy=False)
