"""Simulator runs and surveys drawn from ResStock's simulated apartments in California."""

import numpy as np
import pandas as pd

INPUTS = [
    *("heating_setpoint", "cooling_setpoint", "heating_setpoint_offset_magnitude", "infiltration"),
    *("cooling_setpoint_offset_magnitude", "occupants", "cec_climate_zone", "geometry_floor_area"),
    *("geometry_building_level_mf", "geometry_building_horizontal_location_mf", "insulation_wall"),
    *("geometry_building_type_acs", "windows", "window_areas", "heating_fuel", "hvac_heating_efficiency"),
    *("hvac_cooling_efficiency", "hvac_cooling_partial_space_conditioning", "water_heater_fuel"),
]
CATEGORICAL_INPUTS = ["cec_climate_zone", "occupants"]
FUEL_OUTPUTS = {
    "Electricity": ["electric_heating", "cooling", "electric_other"],
    "Natural gas": ["gas_heating", "gas_other"],
}
RUN_COUNT = 1500


def read_homes(data_directory):
    """Return every home in a fixed random order, with its inputs, bills and end uses in kWh."""
    frame = pd.read_csv(data_directory / "resstock_california.csv.gz", low_memory=False)
    homes = frame[["id", *INPUTS]].assign(
        electricity=frame["fuel_use_electricity_total"],
        gas=frame["fuel_use_natural_gas_total"],
        electric_heating=frame["end_use_electricity_heating"],
        cooling=frame["end_use_electricity_cooling"],
        gas_heating=frame["end_use_natural_gas_heating"],
    )
    homes["electric_other"] = (homes["electricity"] - homes["electric_heating"] - homes["cooling"]).clip(0)
    homes["gas_other"] = (homes["gas"] - homes["gas_heating"]).clip(0)
    return homes.iloc[np.random.default_rng(0).permutation(len(homes))].reset_index(drop=True)


def build_layout(runs_path, fuel_names=tuple(FUEL_OUTPUTS), calibrated=()):
    bills = {"Electricity": "electricity", "Natural gas": "gas"}
    fuels = [
        {
            "name": name,
            "bill": bills[name],
            "unknown": f"x{len(FUEL_OUTPUTS[name])}",
            "end_uses": [{"column": f"emulated_{output}", "label": output} for output in FUEL_OUTPUTS[name]],
        }
        for name in fuel_names
    ]
    simulator = {
        "path": str(runs_path),
        "inputs": INPUTS,
        "categorical": CATEGORICAL_INPUTS,
        "calibrated": list(calibrated),
        "outputs": [output for name in fuel_names for output in FUEL_OUTPUTS[name]],
    }
    return {"id": "id", "fuels": fuels, "simulator": simulator}
