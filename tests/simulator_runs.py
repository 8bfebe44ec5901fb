"""A small simulator with a closed form, a table of its runs, and a simulated survey of its homes."""

import numpy as np
import pandas as pd

WALL_LOSSES = {"Brick": 1.3, "Timber": 1.0, "Insulated": 0.6}
INPUTS = ["area", "setpoint", "walls", "has_cooling"]
OUTPUTS = ["heating", "cooling", "other"]


def simulate_homes(count, seed, setpoint=None):
    """Return inputs and exact outputs in kWh. Without `setpoint`, the homes' setpoints vary."""
    rng = np.random.default_rng(seed)
    homes = pd.DataFrame(
        {
            "area": rng.uniform(40, 220, count).round(),
            "setpoint": rng.uniform(16, 24, count).round(1) if setpoint is None else setpoint,
            "walls": rng.choice(list(WALL_LOSSES), count),
            "has_cooling": rng.choice(["yes", "no"], count),
        }
    )
    losses = homes["area"] * homes["walls"].map(WALL_LOSSES)
    return homes.assign(
        heating=0.6 * losses * (homes["setpoint"] - 11) ** 2,
        cooling=(homes["has_cooling"] == "yes") * 12 * losses,
        other=1500 + 8 * homes["area"],
    )


def simulate_survey(count=120, seed=2, setpoint=None):
    """Return homes within the runs' range, with their inputs and a noisy bill `kwh`."""
    homes = simulate_homes(count, seed, setpoint)
    noise = np.random.default_rng(seed).lognormal(0, 0.08, count)
    is_inside = homes["area"].between(45, 215) & homes["setpoint"].between(16.3, 23.7)
    return homes.assign(kwh=(homes[OUTPUTS].sum(axis=1) * noise).round())[is_inside].reset_index(drop=True)


def write_runs(directory, count=150):
    simulate_homes(count, seed=1).to_csv(path := directory / "runs.csv", index=False)
    return path


def build_layout(runs_path, **simulator_settings):
    end_uses = [{"column": f"emulated_{output}", "label": output.capitalize()} for output in OUTPUTS]
    simulator = {"path": str(runs_path), "inputs": INPUTS, "outputs": OUTPUTS} | simulator_settings
    return {"fuels": [{"bill": "kwh", "end_uses": end_uses}], "simulator": simulator}
