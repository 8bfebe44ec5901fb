"""The evaluator of a run's scenarios, and validation of scenarios against the run's data."""

import dataclasses
from collections.abc import Hashable, Sequence

import numpy as np

from recs_desktop.core.arrays import IndexArray
from recs_desktop.core.cache import get_or_compute, memoize_on_instance
from recs_desktop.core.errors import UserError
from recs_desktop.datasets.public.model_inputs import has_model_inputs, read_model_inputs
from recs_desktop.emulation.homes import has_calibrated_inputs
from recs_desktop.engineering.assumption_priors import build_assumption_space
from recs_desktop.engineering.assumptions import EngineeringParameters, resolve_assumptions
from recs_desktop.engineering.characteristics import HomeCharacteristics
from recs_desktop.engineering.scenario_settings import validate_scenario_settings
from recs_desktop.estimation.assumption_posterior import compute_assumption_posterior
from recs_desktop.estimation.scenarios.cells import ScenarioFuel, add_unbilled_fuels
from recs_desktop.estimation.scenarios.effects import DRAW_COUNT, ScenarioEvaluator
from recs_desktop.inference.fit import select_draw_indices
from recs_desktop.models.assumption_calibration.model import ModelVI
from recs_desktop.preprocessing.selection import evaluate_filter
from recs_desktop.reporting.results.methods import get_reconciliation_rule
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.run import Calibration, Run
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.schema.scenario import Scenario


def validate_scenarios(scenarios: Sequence[Scenario], dataset: FuelDataset, schema: DataSchema) -> None:
    """Raise `UserError` unless each of `scenarios` can be evaluated on the homes of `dataset`."""
    validate_scenario_settings(scenarios, schema.unit_system)
    if scenarios and not has_model_inputs(dataset.raw_table, schema):
        raise UserError(
            f"Scenarios need a fit whose estimates come from the built-in engineering model. Those of "
            f"{dataset.raw_table.name} do not, or were made by an earlier release."
        )
    for scenario in scenarios:
        try:
            for rule in scenario.filters:
                evaluate_filter(dataset.raw_table, rule)
        except UserError as error:
            raise UserError(f"Scenario “{scenario.name}”: {error}") from error


def select_valid_scenarios(
    scenarios: Sequence[Scenario], datasets: Sequence[FuelDataset], schema: DataSchema
) -> tuple[Scenario, ...]:
    """Return those `scenarios` that apply to other data. Without `datasets`, none is dropped yet."""

    def is_valid(scenario: Scenario) -> bool:
        raw_table = datasets[0].raw_table
        has_columns = all(raw_table.find_column(rule.column) for rule in scenario.filters)
        return has_columns and has_model_inputs(raw_table, schema)

    return tuple(filter(is_valid, scenarios) if datasets else scenarios)


def _get_main_calibration(run: Run) -> Calibration:
    return next(iter(run.calibrations.values()))


def supports_scenarios(run: Run) -> bool:
    return bool(run.calibrations) and has_model_inputs(
        _get_main_calibration(run).survey.raw_table, run.specification.layout
    )


def _sample_parameters(run: Run) -> tuple[EngineeringParameters, list[EngineeringParameters]]:
    """Return the central assumptions and `DRAW_COUNT` draws, from Model VI's posterior or else the prior."""
    specification = run.specification
    # Model VI and the user's priors may describe the inputs of the user's own simulator instead.
    is_built_in = not has_calibrated_inputs(specification.layout.simulator)
    if is_built_in and (fits := run.get_fits(ModelVI.name)):
        posterior = compute_assumption_posterior(fits)
        space = posterior.space
        center = np.where(posterior.is_calibrated, posterior.values.mean(axis=0), space.defaults)
        draws = posterior.values[select_draw_indices(len(posterior.values), DRAW_COUNT)]
    else:
        overrides = specification.assumption_priors if is_built_in else {}
        space = build_assumption_space(specification.layout.assumptions, overrides)
        center = space.defaults
        draws = space.sample(np.random.default_rng(specification.sampling.seed), DRAW_COUNT)
    center_parameters, *parameter_draws = (
        EngineeringParameters(space.to_mapping(values)) for values in (center, *draws)
    )
    return center_parameters, parameter_draws


@memoize_on_instance
def _get_evaluator_cache(calibration: Calibration) -> dict[Hashable, ScenarioEvaluator]:
    """The cache belongs to a calibration, because every change of the reporting settings makes a new run."""
    return {}


def get_evaluator(context: TableContext) -> ScenarioEvaluator:
    """Return the evaluator for each fuel's primary model."""
    run = context.run
    schema = run.specification.layout
    calibration = _get_main_calibration(run)
    raw_table = calibration.survey.raw_table
    fuels = []
    for name in run.calibrations:
        fuel_context = TableContext(run, name)
        rule = get_reconciliation_rule(fuel_context, fuel_context.primary_model)
        fuels.append(ScenarioFuel(fuel_context.dataset.fuel, fuel_context.fit, rule))

    def read_homes(home_indices: IndexArray) -> HomeCharacteristics:
        rows = dataclasses.replace(raw_table, frame=raw_table.frame.iloc[home_indices])
        return read_model_inputs(rows, schema, EngineeringParameters(resolve_assumptions(schema.assumptions)))

    def build_evaluator() -> ScenarioEvaluator:
        return ScenarioEvaluator(
            calibration.survey,
            read_homes,
            add_unbilled_fuels(fuels),
            *_sample_parameters(run),
            context.progress,
        )

    key = tuple(entry.fit for entry in fuels)
    return get_or_compute(_get_evaluator_cache(calibration), key, build_evaluator, context.progress)
