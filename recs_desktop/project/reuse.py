"""Reuse of a calibration: applying it to other homes, or deriving the next study's priors from it."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from msgspec.structs import replace

from recs_desktop import study
from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.emulation.homes import RUNS_ROLE
from recs_desktop.inference.fit import Fit
from recs_desktop.models.priors import BETA_MEAN, BETA_SD, Priors
from recs_desktop.preprocessing.building import build_datasets
from recs_desktop.preprocessing.setup.proposal import get_explicit_fields, propose_schema, resolve_schema
from recs_desktop.project.applied_units import copy_corrections, find_unit_errors
from recs_desktop.project.calibrated_assumptions import apply_assumptions
from recs_desktop.reporting.disclosure.release import list_withheld_parameters
from recs_desktop.reporting.results.scenarios.evaluation import select_valid_scenarios, validate_scenarios
from recs_desktop.reporting.results.table_spec import MODEL, TableContext
from recs_desktop.reporting.summary.rating import RATING_TABLE
from recs_desktop.run import Calibration, FuelRecord, Run, create_run_id, get_current_timestamp
from recs_desktop.schema.data_schema import DataSchema, Fuel
from recs_desktop.schema.fuel_dataset import FuelDataset, Levels
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.specification import Specification
from recs_desktop.validation.suspected_errors import SuspectedErrorsDetected

ESTIMATE_SCHEMA_FIELDS = (
    "assumptions",
    "questions",
    "derived",
    "codes",
    "missing",
    "blank_is_zero",
    "simulator",
)
"""The schema fields that define the engineering estimates, which new homes must share with the fit."""


def require_original_fit(run: Run) -> None:
    """Raise `UserError` if `run` is a copy for sharing, or applies the calibration of another run."""
    if not run.calibrations:
        raise UserError("This copy leaves out the household data and the draws. Use the full project.")
    if run.provenance.applied_from:
        raise UserError("This run applies the calibration of another run, and has no fit. Use that run.")


def build_priors_from_posterior(run: Run, apply_suppression: bool = False) -> dict[str, Priors]:
    """Return the run's priors by fuel, with each β's mean and sd taken from the primary model's posterior.

    With `apply_suppression`, a β that the disclosure rule suppresses keeps its previous prior.
    """
    require_original_fit(run)
    priors_by_fuel = {}
    for name, calibration in run.calibrations.items():
        priors = run.specification.priors[name]
        context = TableContext(run, name)
        fuel = calibration.survey.fuel
        suppressed_keys = list_withheld_parameters(fuel.keys, context) if apply_suppression else set()
        for key, draws in zip(fuel.keys, context.fit.pooled_draws["beta"].T, strict=True):
            if key in suppressed_keys:
                continue
            priors = priors.replace_value(BETA_MEAN, round(float(draws.mean()), 4), key)
            priors = priors.replace_value(BETA_SD, float(f"{draws.std(ddof=1):.3g}"), key)
        priors_by_fuel[name] = replace(priors, resolved_shapes={})
    return priors_by_fuel


def _drop_absent_optional_columns(fuel: Fuel, raw_table: RawTable) -> Fuel:
    """Return `fuel` without the optional columns that `raw_table` lacks."""
    find_column = raw_table.find_column
    return replace(
        fuel,
        officials=tuple(
            official
            for official in fuel.officials
            if official.columns and all(map(find_column, official.columns))
        ),
        imputed=find_column(fuel.imputed),
        cost=find_column(fuel.cost),
        solar=replace(
            fuel.solar, generation=find_column(fuel.solar.generation), size=find_column(fuel.solar.size)
        ),
        end_uses=tuple(replace(end_use, metered=find_column(end_use.metered)) for end_use in fuel.end_uses),
    )


def _adapt_schema(fitted_schema: DataSchema, raw_table: RawTable, user_schema: DataSchema) -> DataSchema:
    """Return the schema of the new file: its own survey design, and the fitted roles whose columns it has."""
    if user_schema.fuels:
        return resolve_schema(raw_table, user_schema)
    shared_fields = {name: getattr(fitted_schema, name) for name in ESTIMATE_SCHEMA_FIELDS}
    schema = propose_schema(
        raw_table, replace(DataSchema(**shared_fields), **get_explicit_fields(user_schema))
    )
    if schema.recognised and fitted_schema.recognised and schema.fuels:
        return schema
    inherited_fields = {
        name: getattr(fitted_schema, name) for name in ("id", "weight", "strata", "clusters", "population")
    }
    inherited_fields = {
        name: column
        for name, column in inherited_fields.items()
        if raw_table.find_column(column) and not getattr(schema, name)
    }
    if fitted_schema.replicates and all(map(raw_table.find_column, fitted_schema.replicates)):
        replicate_fields = ("replicates", "scheme", "fay", "replicate_factor", "replicates_are")
        inherited_fields |= {name: getattr(fitted_schema, name) for name in replicate_fields}
    cells = (
        fitted_schema.cells
        if all(raw_table.find_column(name) or name in fitted_schema.derived for name in fitted_schema.cells)
        else ()
    )
    return replace(
        schema,
        **inherited_fields,
        cells=cells,
        fuels=tuple(_drop_absent_optional_columns(fuel, raw_table) for fuel in fitted_schema.fuels),
    )


def _add_blank_bill_columns(raw_table: RawTable, schema: DataSchema) -> RawTable:
    absent_columns = [
        fuel.bill for fuel in schema.fuels if fuel.bill and not raw_table.find_column(fuel.bill)
    ]
    absent_columns = [
        name for name in absent_columns if name not in schema.derived and "bills" not in raw_table.attached
    ]
    blank_bills = pd.DataFrame(np.nan, index=raw_table.frame.index, columns=absent_columns)
    return dataclasses.replace(raw_table, frame=pd.concat([raw_table.frame, blank_bills], axis=1))


def _align_with_fitted_dataset(dataset: FuelDataset, fitted_dataset: FuelDataset, note: str) -> FuelDataset:
    """Return `dataset` with the cells of `fitted_dataset` first, so that each cell keeps its parameters.

    Raises `UserError` if the end uses or the unit differ.
    """
    fuel = dataset.fuel
    fitted_fuel = fitted_dataset.fuel
    if fuel.labels != fitted_fuel.labels:
        missing_labels = [label for label in fitted_fuel.labels if label not in fuel.labels]
        raise UserError(
            f"{dataset.raw_table.name} must have the end uses that {fitted_fuel.name} was calibrated with: "
            f"{', '.join(missing_labels) or 'in order'}."
        )
    if fuel.unit != fitted_fuel.unit:
        raise UserError(f"{fitted_fuel.name} was calibrated in {fitted_fuel.unit}, not {fuel.unit}.")
    cells = dict(zip(fitted_dataset.cells.codes, fitted_dataset.cells.labels, strict=True))
    cells |= dict(zip(dataset.cells.codes, dataset.cells.labels, strict=True))
    cell_indices = pd.Index(list(cells)).get_indexer(dataset.cells.codes)
    levels = Levels(cell_indices[dataset.cells.index], tuple(cells), tuple(cells.values()))
    notes = (*dataset.notes, note)
    return dataclasses.replace(dataset, cells=levels, calibrated_on=fitted_dataset, notes=notes)


def _apply_fit(fit: Fit, dataset: FuelDataset, schema: DataSchema) -> Fit:
    """Return `fit` on `dataset`, with the same draws. A new cell's parameters are drawn from their prior."""
    if fit.model.learns_assumptions:
        dataset = apply_assumptions(fit, dataset, schema)
    model = fit.model.replace_dataset(dataset)
    shape = (fit.settings.chains, fit.settings.draws)
    draws = {}
    for group in model.parameter_groups:
        group_draws = fit.draws.get(group.name, np.empty((*shape, 0)))
        if group_draws.shape[-1] < len(group.parameter_names):
            rng = np.random.default_rng(fit.settings.seed)
            prior_draws = model.sample_prior(rng, fit.draw_count)[group.name]
            new_cell_draws = prior_draws.reshape(*shape, -1)[..., group_draws.shape[-1] :]
            group_draws = np.concatenate([group_draws, new_cell_draws], axis=-1)
        draws[group.name] = group_draws
    return dataclasses.replace(fit, model=model, draws=draws)


def apply_calibration(
    run: Run,
    data: Path | pd.DataFrame,
    user_specification: Specification,
    progress: Progress = SILENT,
    frames: Mapping[str, pd.DataFrame] | None = None,
) -> Run:
    """Apply the calibration of `run` to other homes, without refitting.

    Homes with a bill are reconciled to it. `user_specification` supplies the read settings and the
    breakdowns, and its models and priors are ignored. `frames` holds any DataFrames that replace the "bills"
    and "weather" files.
    """
    require_original_fit(run)
    raw_table = study.read_survey_files(data, user_specification.layout, progress, frames)
    schema = _adapt_schema(run.specification.layout, raw_table, user_specification.layout)
    schema = replace(schema, fuels=tuple(fuel for fuel in schema.fuels if fuel.name in run.calibrations))
    fitted_table = next(iter(run.calibrations.values())).survey.raw_table
    if RUNS_ROLE in fitted_table.attached and RUNS_ROLE not in raw_table.attached:
        attached = {**raw_table.attached, RUNS_ROLE: fitted_table.attached[RUNS_ROLE]}
        raw_table = dataclasses.replace(raw_table, attached=attached)
    schema = copy_corrections(run.specification.layout, fitted_table, raw_table, schema)
    datasets = build_datasets(_add_blank_bill_columns(raw_table, schema), schema, progress, to_fit=False)
    origin = run.provenance.source + (", which is simulated" if run.provenance.simulated else "")
    note = f"The calibration was fitted to other homes ({origin}). The intervals take it to hold for these."
    reporting = replace(
        run.specification.reporting, breakdowns=user_specification.reporting.breakdowns, checks=False
    )
    validate_scenarios(user_specification.reporting.scenarios, datasets[0], schema)
    scenarios = user_specification.reporting.scenarios or select_valid_scenarios(
        reporting.scenarios, datasets, schema
    )
    reporting = replace(reporting, scenarios=scenarios)
    calibrations = {}
    records = {}
    tables = {}
    for dataset in datasets:
        name = dataset.fuel.name
        fitted_dataset = run.calibrations[name].survey
        dataset = _align_with_fitted_dataset(dataset, fitted_dataset, note)
        record = run.provenance.fuels[name]
        if errors := list(find_unit_errors(dataset, fitted_dataset, schema, user_specification.layout)):
            raise SuspectedErrorsDetected(errors)
        fits = {
            key: _apply_fit(fit, dataset, schema)
            for key, fit in run.calibrations[name].fits.items()
            if not fit.model.get_unmet_requirement(dataset)
        }
        if not fits:
            raise UserError(TableContext(run, name).fit.model.get_unmet_requirement(dataset))
        calibrations[name] = Calibration(dataset, fits)
        models = {key: record.models[key] for key in fits}
        records[name] = FuelRecord(
            dataset.fingerprint, calibrations[name].select_primary_model(reporting), models, dataset.notes
        )
        # The quality rating describes the fit, so the applied run inherits its checks.
        for context in (TableContext(run, name, {MODEL.key: key}, progress) for key in fits):
            tables[RATING_TABLE.get_table_key(context)] = RATING_TABLE.get_table(context)
    provenance = replace(
        run.provenance,
        id=create_run_id(),
        created=get_current_timestamp(),
        source=raw_table.name,
        simulated=raw_table.simulated,
        fuels=records,
        applied_from=run.provenance.id,
    )
    specification = replace(
        run.specification,
        models=tuple(
            key
            for key in run.specification.models
            if any(key in fuel_record.models for fuel_record in records.values())
        ),
        layout=replace(schema, fuels=tuple(dataset.fuel for dataset in datasets)),
        priors={name: run.specification.priors[name] for name in records},
        reporting=reporting,
    )
    return Run(specification, provenance, calibrations, tables)
