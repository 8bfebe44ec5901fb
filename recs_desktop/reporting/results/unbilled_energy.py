"""Energy that no calibrated fuel covers: the ambient heat of heat pumps, and fuels without enough bills."""

from dataclasses import dataclass, replace

import numpy as np

from recs_desktop.core.arrays import FloatArray, iter_chunks
from recs_desktop.datasets.public.model_inputs import has_model_inputs, read_model_inputs
from recs_desktop.engineering.assumptions import EngineeringParameters, resolve_assumptions
from recs_desktop.engineering.estimates import HOME_BATCH_SIZE, estimate_end_uses
from recs_desktop.engineering.fuels import AMBIENT_HEAT, NON_ELECTRIC_FUELS, BuiltInFuel, load_built_in_fuels
from recs_desktop.engineering.questionnaire.fuel_types import infer_fuel_type
from recs_desktop.engineering.questionnaire.input_columns import get_fuel_use_column
from recs_desktop.estimation.allocation import Allocation
from recs_desktop.reporting.results.methods import compute_method_allocation
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.schema.raw_table import RawTable

AMBIENT_END_USES = {"heating": "Space heating", "water_heating": "Water heating"}
COP_LOG_SD = 0.15
"""The prior sd of the log of the ratio of the true seasonal COP to the model's, shared by all homes."""
UNCALIBRATED_LOG_SD = 0.5
"""The same for the engineering estimates of a fuel that has no bills."""
DRAW_COUNT = 1000

type EstimateKey = tuple[str, str]
"""A fuel type and an end use of `estimate_end_uses`."""


@dataclass(frozen=True, eq=False)
class UnbilledEnergy:
    name: str
    fuel_type: str
    """`AMBIENT_HEAT`, or one of `NON_ELECTRIC_FUELS`."""
    labels: tuple[str, ...]
    allocation: Allocation
    """In Btu, with a column for each label. A home contributes to a total where its value is not 0."""
    note: str


def _compute_estimates(
    raw_table: RawTable, schema: DataSchema, keys: list[EstimateKey]
) -> dict[EstimateKey, FloatArray]:
    parameters = EngineeringParameters(resolve_assumptions(schema.assumptions))
    values = np.empty((len(keys), len(raw_table.frame)))
    for batch in iter_chunks(len(raw_table.frame), 1, HOME_BATCH_SIZE):
        homes = read_model_inputs(replace(raw_table, frame=raw_table.frame.iloc[batch]), schema, parameters)
        energy = estimate_end_uses(homes, parameters)
        values[:, batch] = [energy[fuel_type][end_use] for fuel_type, end_use in keys]
    return dict(zip(keys, values, strict=True))


def _sample_factors(log_sd: float, draw_count: int, seed: str) -> FloatArray:
    """Return (draws, 1) lognormal factors whose mean is exactly 1."""
    factors = np.random.default_rng(list(seed.encode())).lognormal(0, log_sd, (draw_count, 1))
    return factors / factors.mean()


def _build_ambient_heat(context: TableContext, estimates: dict[EstimateKey, FloatArray]) -> UnbilledEnergy:
    """Multiply each home's calibrated electricity by its ratio of ambient heat to electricity, COP − 1.

    `context` is that of electricity. The draws follow the draws of each end use's electricity, in order.
    """
    dataset = context.dataset
    columns = [end_use.column for end_use in dataset.fuel.end_uses]
    built_in = load_built_in_fuels()["electricity"]
    groups = [
        tuple(index for index, column in enumerate(columns) if column == built_in.get_column_name(end_use))
        for end_use in AMBIENT_END_USES
    ]
    calibrated = compute_method_allocation(context, context.primary_model).sum_groups(groups)
    ambient_kwh, electric_kwh = (
        np.column_stack([estimates[fuel_type, end_use] for end_use in AMBIENT_END_USES])
        for fuel_type in (AMBIENT_HEAT, "electricity")
    )
    ratios = np.divide(ambient_kwh, electric_kwh, out=np.zeros_like(ambient_kwh), where=electric_kwh > 0)
    electricity = np.maximum(calibrated.home_values[:], 0) * (ratios > 0) * dataset.fuel.btu_per_unit
    home_values = electricity * ratios
    electricity_total = dataset.design.compute_total(electricity)
    delivered_total = electricity_total + dataset.design.compute_total(home_values)
    draws = calibrated.draws[:, 0]
    mean = draws.mean(axis=0)
    relative_draws = np.divide(draws, mean, out=np.ones_like(draws), where=mean > 0)
    cop_factors = _sample_factors(COP_LOG_SD, len(draws), AMBIENT_HEAT)
    totals = relative_draws * (delivered_total * cop_factors - electricity_total)
    totals += delivered_total - electricity_total - totals.mean(axis=0)
    note = (
        "Ambient heat is each heat pump's calibrated electricity times its modelled seasonal COP less 1. Its "
        f"interval allows {COP_LOG_SD:.0%} for the COP."
    )
    allocation = Allocation(home_values, totals[:, None], False)
    return UnbilledEnergy("Ambient heat", AMBIENT_HEAT, tuple(AMBIENT_END_USES.values()), allocation, note)


def _read_column(raw_table: RawTable, name: str) -> FloatArray:
    """Return the generated column `name`, or NaN for every home if the table lacks it."""
    if not raw_table.find_column(name):
        return np.full(len(raw_table.frame), np.nan)
    return raw_table.get_column(name).to_numpy(float)


def _build_unbilled_fuel(
    dataset: FuelDataset, fuel_type: str, built_in: BuiltInFuel, estimates: FloatArray
) -> UnbilledEnergy:
    """Divide each reported amount in proportion to `estimates` (homes, end uses), which the other users keep.

    An amount with no estimate goes to the first end use, which is space heating.
    """
    amounts = _read_column(dataset.raw_table, built_in.reported_column)
    is_reported = ~np.isnan(amounts)
    is_estimated = ~is_reported & (_read_column(dataset.raw_table, get_fuel_use_column(fuel_type)) == 1)
    proportions = estimates.copy()
    proportions[~estimates.any(axis=1), 0] = 1
    proportions /= proportions.sum(axis=1, keepdims=True)
    reported = proportions * np.nan_to_num(amounts)[:, None] * built_in.btu_per_unit
    estimated = estimates * is_estimated[:, None] * built_in.btu_per_unit
    factors = _sample_factors(UNCALIBRATED_LOG_SD, DRAW_COUNT, fuel_type)
    totals = dataset.design.compute_total(reported) + dataset.design.compute_total(estimated) * factors
    sources = []
    if reported.any():
        sources.append("the reported amounts, divided among end uses as the engineering estimates are")
    if estimated.any():
        sources.append(
            f"engineering estimates for homes with no bill, uncertain by {UNCALIBRATED_LOG_SD:.0%}"
        )
    note = f"{built_in.name} is not calibrated. It is {', and '.join(sources)}."
    allocation = Allocation(reported + estimated, totals[:, None], False)
    return UnbilledEnergy(built_in.name, fuel_type, built_in.labels[:-1], allocation, note)


def list_unbilled_energy(context: TableContext) -> list[UnbilledEnergy]:
    """Return each uncalibrated fuel that some home uses, and then the ambient heat, if there is any.

    The list is empty unless the run uses the built-in engineering model. The residual end use is left out.
    """
    schema = context.run.specification.layout
    dataset = context.dataset
    raw_table = dataset.raw_table
    if not has_model_inputs(raw_table, schema):
        return []
    built_ins = load_built_in_fuels()
    calibrated_types = set(map(infer_fuel_type, schema.fuels))
    keys_by_type = {
        fuel_type: [(fuel_type, end_use) for end_use in built_ins[fuel_type].end_uses[:-1]]
        for fuel_type in NON_ELECTRIC_FUELS
        if fuel_type not in calibrated_types
        and any(
            map(raw_table.find_column, (built_ins[fuel_type].reported_column, get_fuel_use_column(fuel_type)))
        )
    }
    keys = [
        (fuel_type, end_use) for fuel_type in (AMBIENT_HEAT, "electricity") for end_use in AMBIENT_END_USES
    ]
    keys += [key for fuel_keys in keys_by_type.values() for key in fuel_keys]
    estimates = _compute_estimates(raw_table, schema, keys)
    energies = [
        _build_unbilled_fuel(
            dataset, fuel_type, built_ins[fuel_type], np.column_stack([estimates[key] for key in fuel_keys])
        )
        for fuel_type, fuel_keys in keys_by_type.items()
    ]
    energies += [
        _build_ambient_heat(replace(context, fuel=fuel.name), estimates)
        for fuel in schema.fuels
        if built_ins["electricity"].is_used_by([fuel])
    ]
    return [energy for energy in energies if energy.allocation.draws.any()]
