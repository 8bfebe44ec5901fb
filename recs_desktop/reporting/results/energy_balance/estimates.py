"""The estimates of the energy balance, by fuel and category, with their intervals."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import FloatArray, IndexArray, LazyArray
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.engineering.fuels import AMBIENT_HEAT
from recs_desktop.estimation.allocation import Allocation
from recs_desktop.estimation.combination import add_allocations, scale_allocation, summarize_allocation
from recs_desktop.reporting.results.energy_balance.categories import (
    CATEGORY_LABELS,
    EXCLUDED,
    list_categories,
)
from recs_desktop.reporting.results.energy_balance.settings import (
    BALANCE_UNIT,
    convert_control_totals,
    get_calorific_factor,
    get_combined_unit,
)
from recs_desktop.reporting.results.methods import compute_method_allocation
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.reporting.results.unbilled_energy import list_unbilled_energy
from recs_desktop.run import Run
from recs_desktop.schema.data_schema import EndUse, Fuel
from recs_desktop.schema.units import ELECTRICITY, compute_energy_factor, infer_fuel_from_name

TOTAL_KEY = "total"
COLUMN_KEYS = (TOTAL_KEY, *CATEGORY_LABELS)
ALL_FUELS_LABEL = "All fuels"


@dataclass(frozen=True, eq=False)
class BalanceFuel:
    """One row of the energy balance, before any conversion."""

    fuel: Fuel
    allocation: Allocation
    """By end use, in the fuel's unit."""
    groups: dict[str, tuple[int, ...]]
    """The indices of the end uses in each of `COLUMN_KEYS`."""
    note: str = ""
    is_ambient_heat: bool = False
    """If true, its draws correspond one to one with those of electricity."""


def get_balance_unit(run: Run) -> str:
    specification = run.specification
    return get_combined_unit(specification.reporting, specification.layout.unit_system, BALANCE_UNIT)


def _build_balance_fuel(run: Run, fuel: Fuel, allocation: Allocation) -> BalanceFuel:
    categories = list_categories(fuel, run.specification.reporting.balance)
    groups: dict[str, tuple[int, ...]] = {
        TOTAL_KEY: tuple(index for index, category in enumerate(categories) if category != EXCLUDED)
    }
    for code in CATEGORY_LABELS:
        groups[code] = tuple(index for index, category in enumerate(categories) if category == code)
    return BalanceFuel(fuel, allocation, groups)


@memoize_on_instance
def list_balance_fuels(run: Run, *, progress: Progress = SILENT) -> list[BalanceFuel]:
    """Return the calibrated fuels that have a heat content, each under its primary model, then the others."""
    balance_fuels = []
    for name, calibration in run.calibrations.items():
        if calibration.survey.fuel.btu_per_unit:
            context = TableContext(run, name, {}, progress)
            allocation = compute_method_allocation(context, context.primary_model)
            balance_fuels.append(_build_balance_fuel(run, calibration.survey.fuel, allocation))
    for energy in list_unbilled_energy(TableContext(run, next(iter(run.calibrations)), {}, progress)):
        end_uses = tuple(EndUse("", label) for label in energy.labels)
        fuel = Fuel(energy.name, "Btu", end_uses=end_uses, btu_per_unit=1.0)
        balance_fuel = _build_balance_fuel(run, fuel, energy.allocation)
        is_ambient_heat = energy.fuel_type == AMBIENT_HEAT
        balance_fuels.append(replace(balance_fuel, note=energy.note, is_ambient_heat=is_ambient_heat))
    return balance_fuels


def _scale_to_control_total(allocation: Allocation, control_total: float) -> Allocation:
    """Scale an allocation by `COLUMN_KEYS`, so that its total is `control_total` without error.

    Each category becomes `control_total` times its share. The homes' values become the linearized residuals
    of that ratio, whose total has the ratio's sampling variance.
    """
    means = allocation.draws.mean(axis=(0, 1))
    shares = means / means[0]
    scaled = scale_allocation(allocation, control_total / means[0])

    def compute_residuals(values: FloatArray) -> FloatArray:
        return values - values[..., :1] * shares

    def compute_rows(home_indices: IndexArray) -> FloatArray:
        return compute_residuals(scaled.home_values[home_indices])

    draws = control_total * shares + compute_residuals(scaled.draws)
    return Allocation(LazyArray(len(scaled.home_values), compute_rows), draws, allocation.can_be_negative)


@memoize_on_instance
def compute_balance(run: Run, *, progress: Progress = SILENT) -> pd.DataFrame:
    """Return a row for each fuel and each of `COLUMN_KEYS` that it has end uses in, then for all fuels.

    The columns are `fuel`, `end_use`, those of `summarize_draws` in the balance's unit, and `scale_factor`,
    which is the control total over the survey's total, or NaN.
    """
    unit = get_balance_unit(run)
    settings = convert_control_totals(run.specification.reporting.balance, unit)
    design = next(iter(run.calibrations.values())).survey.design
    independent: list[Allocation] = []
    electric: list[Allocation] = []
    frames = []
    for row in list_balance_fuels(run, progress=progress):
        progress.raise_if_cancelled()
        name = row.fuel.name
        factor = compute_energy_factor(row.fuel, unit) * get_calorific_factor(name, settings)
        allocation = scale_allocation(row.allocation.sum_groups(list(row.groups.values())), factor)
        scale_factor = np.nan
        if control_total := settings.control_totals.get(name):
            if (survey_total := allocation.draws[:, 0, 0].mean()) <= 0:
                raise UserError(f"{name} has a control total, but no energy in the survey to scale to it.")
            scale_factor = control_total / float(survey_total)
            allocation = _scale_to_control_total(allocation, control_total)
        is_electric = row.is_ambient_heat or infer_fuel_from_name(name) == ELECTRICITY
        (electric if is_electric else independent).append(allocation)
        frame = summarize_allocation(allocation, design)
        frame = frame.assign(fuel=name, end_use=COLUMN_KEYS, scale_factor=scale_factor)
        frames.append(frame[[bool(end_uses) for end_uses in row.groups.values()]])
    by_fuel = pd.concat(frames)
    if electric:
        independent.append(add_allocations(electric, keep_order=True))
    totals = summarize_allocation(add_allocations(independent), design)
    totals = totals.assign(fuel=ALL_FUELS_LABEL, end_use=COLUMN_KEYS)
    return pd.concat([by_fuel, totals[totals["end_use"].isin(by_fuel["end_use"])]], ignore_index=True)
