"""Small runs with the cases that an export must handle: markup in labels, two fuels, non-convergence."""

from dataclasses import replace
from functools import cache

import numpy as np
from msgspec import structs

from recs_desktop.run import FitRecord
from recs_desktop.schema.data_schema import DataSchema, EndUse, Fuel, OfficialEstimateSpec
from recs_desktop.specification import Reporting
from tests.studies import fit_study, simulate_small_frame

LABELS = ("=1+1", "<b>x</b>", "<r>y</r>", "Pools", "Other")
CONVERGENCE_WARNING = "Model II did not converge. Take more draws."
SIMULATED_WARNING = "Simulated data."
FIRST_ID = 770_001


def build_homes():
    """Pools are rare in zone B and absent from zone C."""
    data = simulate_small_frame()
    data["DOEID"] = np.arange(FIRST_ID, FIRST_ID + len(data))
    data["ZONE"] = np.resize(["=A1", "B", "C"], len(data))
    data["x4"] = np.where((data["ZONE"] == "=A1") | np.isin(np.arange(len(data)), [1, 4, 7, 10]), 900.0, 0.0)
    return data


@cache
def fit_base_run(models=("I", "II"), fuels=("Electricity",)):
    end_uses = tuple(EndUse(f"x{k}", label) for k, label in enumerate(LABELS, 1))
    officials = (OfficialEstimateSpec("=1+1", ("x1",), ("official_x1",)),)
    schema = DataSchema(
        id="DOEID",
        weight="NWEIGHT",
        fuels=tuple(Fuel(name, "kWh", "y", end_uses, officials=officials) for name in fuels),
    )
    return fit_study(build_homes(), models, schema=schema, reporting=Reporting(breakdowns=(("ZONE",),)))


@cache
def fit_unconverged_run():
    """Return a run that is marked as simulated, and whose primary model did not converge."""
    run = fit_base_run()
    fuel = run.provenance.fuels["Electricity"]
    models = {**fuel.models, "II": FitRecord("builtin", 0.25, False, CONVERGENCE_WARNING)}
    fuels = {"Electricity": structs.replace(fuel, models=models, notes=(SIMULATED_WARNING,))}
    return replace(run, provenance=structs.replace(run.provenance, simulated=True, fuels=fuels), tables={})
