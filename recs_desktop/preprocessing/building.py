"""The pipeline that builds a validated `FuelDataset` for each fuel from a `RawTable` and its `DataSchema`."""

import dataclasses
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from recs_desktop.billing.attachments import add_annual_columns
from recs_desktop.billing.pipeline import BillingData, read_billing_data
from recs_desktop.billing.sales.pipeline import attach_sales
from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.core.text_formatting import join_with_and, to_mid_sentence_case
from recs_desktop.datasets.public import recognition
from recs_desktop.datasets.public.questionnaire import find_asked_characteristics
from recs_desktop.derived_columns.derivation import add_derived_columns
from recs_desktop.emulation.homes import add_emulated_estimates, iter_emulation_notes, iter_emulation_warnings
from recs_desktop.engineering.questionnaire.billing_facts import read_billing_facts
from recs_desktop.engineering.questionnaire.columns import depends_on_billing
from recs_desktop.engineering.regions import DEFAULT_REGION, get_constant_region
from recs_desktop.engineering.saturation import mark_assumed_end_uses
from recs_desktop.io.joins import find_id_issues
from recs_desktop.io.levels import build_levels
from recs_desktop.io.public.identification import get_recognized_survey
from recs_desktop.preprocessing.fuel_reader import FuelReader
from recs_desktop.preprocessing.selection import select_homes
from recs_desktop.preprocessing.setup.proposal import describe_missing_roles
from recs_desktop.preprocessing.unbilled_fuels import (
    drop_unbilled_fuels,
    iter_rare_fuel_notes,
    remove_rare_fuels,
)
from recs_desktop.schema.data_schema import DataSchema, Fuel
from recs_desktop.schema.design import SurveyDesign
from recs_desktop.schema.fuel_dataset import FuelDataset, Levels
from recs_desktop.schema.issues import ValidationIssue, raise_if_invalid
from recs_desktop.schema.limits import validate_limit
from recs_desktop.schema.meters import read_meters
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.schema.units import fill_btu_per_unit
from recs_desktop.survey_design.reader import read_design
from recs_desktop.validation.corrections import apply_corrections, validate_corrections
from recs_desktop.validation.data_warnings import iter_bill_warnings, iter_table_warnings
from recs_desktop.validation.error_detection import raise_on_suspected_errors
from recs_desktop.validation.precalibration import reject_precalibrated_estimates
from recs_desktop.validation.schema_checks import validate_schema, validate_weight_settings
from recs_desktop.validation.unit_warnings import add_unit_warnings

PROGRESS_STAGE = "Checking the data"
MIN_FITTED_HOMES = 2


def build_design(raw_table: RawTable, schema: DataSchema, progress: Progress = SILENT) -> SurveyDesign:
    """Return the survey design of every home in `raw_table`. Filters are applied by `prepare_table`."""
    validate_weight_settings(raw_table, schema)
    issues: list[ValidationIssue] = []
    design = read_design(raw_table, schema, issues, progress)
    raise_if_invalid(issues)
    return design


def _add_generated_columns(
    raw_table: RawTable, schema: DataSchema, progress: Progress
) -> tuple[RawTable, DataSchema]:
    """Add the estimates that the application computes, and an annual column for each fuel's dated bills."""
    raw_table, schema = add_annual_columns(recognition.add_estimates(raw_table, schema, progress), schema)
    return add_emulated_estimates(raw_table, schema, select_homes, progress), schema


def _update_estimates(
    original_table: RawTable, billing: BillingData, schema: DataSchema, progress: Progress
) -> BillingData:
    """Recompute the estimates from the responses in `original_table`, given the bills and the weather.

    This is a second pass because filters and derived columns can read estimates, and bills are read after
    them.
    """
    facts = read_billing_facts(billing, original_table.frame.index, progress)
    estimated = recognition.add_estimates(original_table, schema, progress, facts)
    updated = add_derived_columns(add_annual_columns(estimated, schema)[0], schema, progress)
    bill_columns = {
        updated.find_column(name) for fuel in billing.schema.fuels for name in (fuel.bill, fuel.cost)
    }
    computed_columns = (
        *recognition.list_generated_columns(schema),
        *estimated.history.derived,
        *schema.derived,
    )
    names = set(map(updated.find_column, computed_columns)) - bill_columns
    frame = billing.raw_table.frame.assign(**{name: updated.frame[name] for name in names if name})
    return dataclasses.replace(billing, raw_table=dataclasses.replace(billing.raw_table, frame=frame))


def _select_and_correct(
    original_table: RawTable, raw_table: RawTable, schema: DataSchema, progress: Progress
) -> tuple[RawTable, BillingData]:
    """Apply codes, derived columns and filters, then calendarize dated bills, then apply corrections.

    `raw_table` is `original_table` after `_add_generated_columns`.
    """
    if schema.corrections:
        validate_corrections(select_homes(raw_table, replace(schema, filters=())), schema)
    selected_homes = select_homes(raw_table, schema)
    try:
        billing = read_billing_data(selected_homes, schema, progress)
    except UserError as error:
        error.is_billing_error = True
        raise
    if depends_on_billing(raw_table, schema):
        billing = _update_estimates(original_table, billing, schema, progress)
    corrected_table, factors = apply_corrections(billing.raw_table, schema)
    return corrected_table, dataclasses.replace(billing, correction_factors=factors)


def prepare_table(raw_table: RawTable, schema: DataSchema, progress: Progress = SILENT) -> RawTable:
    """Return the filtered and corrected homes, with missing codes blank and built-in labels and estimates."""
    return _select_and_correct(raw_table, *_add_generated_columns(raw_table, schema, progress), progress)[0]


def _mark_assumed_end_uses(raw_table: RawTable, schema: DataSchema) -> DataSchema:
    """Mark the built-in end uses whose owners or size no question of the schema or survey identifies."""
    survey = get_recognized_survey(schema)
    surveyed_names = (
        find_asked_characteristics(raw_table, survey)
        if survey and not schema.questions
        else schema.questions.keys()
    )
    if not surveyed_names:
        return schema
    is_default_region = get_constant_region(schema) == DEFAULT_REGION
    fuels = tuple(mark_assumed_end_uses(fuel, surveyed_names, is_default_region) for fuel in schema.fuels)
    return replace(schema, fuels=fuels)


def _build_cells(raw_table: RawTable, schema: DataSchema) -> Levels:
    for column in schema.cells:
        validate_limit("cells", raw_table.get_column(column).nunique(), raw_table.name)
    cells = build_levels(raw_table, schema.cells)
    validate_limit("cells", len(cells.codes), raw_table.name)
    return cells


def iter_sample_notes(raw_table: RawTable, schema: DataSchema) -> Iterator[str]:
    """Yield notes on which homes a total represents, where that is not the whole population."""
    if not schema.weight:
        yield "The data has no weights, so totals are those of the sample."
    if raw_table.history.exclusions:
        conditions = " and ".join(exclusion.reason for exclusion in raw_table.history.exclusions)
        yield f"Only homes where {conditions}."


def _iter_dataset_notes(raw_table: RawTable, schema: DataSchema, fuel: Fuel) -> Iterator[str]:
    if raw_table.simulated:
        yield "The data is simulated: it describes no real homes."
    yield from recognition.iter_provenance_notes(raw_table, schema, fuel)
    yield from iter_emulation_notes(raw_table, schema, fuel)
    labels = [to_mid_sentence_case(end_use.label) for end_use in fuel.end_uses if end_use.saturation_assumed]
    if labels:
        yield (
            "The survey does not identify the homes with these end uses, so they assume typical saturations "
            f"and depend mostly on their priors: {join_with_and(labels, len(labels))}."
        )
    if schema.questions:
        yield from iter_rare_fuel_notes(raw_table)
    if fuel.unit_assumed and not raw_table.simulated:
        yield f"The file does not state its unit; {fuel.unit} is assumed."
    yield from iter_sample_notes(raw_table, schema)


def _read_datasets(raw_table: RawTable, schema: DataSchema, progress: Progress) -> list[FuelDataset]:
    """Read a dataset for each fuel. All invalid values are reported in one `DataValidationError`."""
    cells = _build_cells(raw_table, schema)
    issues = find_id_issues(raw_table, schema.id) if schema.id else []
    design = read_design(raw_table, schema, issues, progress)
    datasets = []
    for fuel_index, fuel in enumerate(schema.fuels):
        progress.report(PROGRESS_STAGE, (fuel_index + 1) / (len(schema.fuels) + 1))
        data_warnings = list(iter_table_warnings(raw_table, schema, fuel))
        data_warnings += iter_emulation_warnings(raw_table, schema, fuel)
        reader = FuelReader(raw_table, fuel, schema.blank_is_zero, progress, issues, data_warnings)
        bills, estimates, statuses = reader.read_homes()
        issues += read_meters(raw_table, fuel, bills)[1]
        data_warnings += iter_bill_warnings(bills, estimates, statuses, fuel)
        datasets.append(
            FuelDataset(
                raw_table,
                fill_btu_per_unit(fuel, schema.bills.btu_per_unit),
                bills,
                estimates,
                statuses,
                design,
                cells,
                officials=reader.read_officials(statuses),
                id_column=raw_table.find_column(schema.id),
                notes=tuple(_iter_dataset_notes(raw_table, schema, fuel)),
                data_warnings=tuple(data_warnings),
            )
        )
    raise_if_invalid(issues)
    return datasets


def _validate_fittable(dataset: FuelDataset) -> None:
    fitted_indices = dataset.fitted_homes
    fuel = dataset.fuel
    file_name = dataset.raw_table.name
    if len(fitted_indices) < MIN_FITTED_HOMES or not dataset.design.weights[fitted_indices].any():
        raise UserError(
            f"{file_name} has too few homes to fit {fuel.name}. At least {MIN_FITTED_HOMES} need a "
            f"weight, an estimate above 0, and a bill ({fuel.bill}) above 0 that is not imputed."
        )
    reject_precalibrated_estimates(dataset)
    if not np.ptp(dataset.annual_bills[fitted_indices]):
        raise UserError(
            f"{file_name}: every home in the fit has the same bill ({fuel.bill}), so the bills say "
            "nothing about the end uses. Check that this is the column of the bill."
        )


def build_datasets(
    raw_table: RawTable, schema: DataSchema, progress: Progress = SILENT, to_fit: bool = True
) -> tuple[FuelDataset, ...]:
    """Return a validated dataset for each fuel of `schema`.

    Invalid values raise `DataValidationError`, and suspected data errors raise `SuspectedErrorsDetected`.
    Pass `to_fit=False` for homes that only receive a saved calibration: they may be few and have no bills.
    """
    progress.report(PROGRESS_STAGE)
    if not schema.fuels:
        hint = "Assign the columns' roles in a specification. “recs-desktop propose” suggests one."
        raise UserError(describe_missing_roles(raw_table), hint)
    schema = drop_unbilled_fuels(raw_table, schema)
    original_table = raw_table
    raw_table, schema = _add_generated_columns(original_table, schema, progress)
    for fuel in schema.fuels:
        recognition.reject_published_end_uses(raw_table, fuel)
    validate_schema(raw_table, schema)
    raw_table, billing = _select_and_correct(original_table, raw_table, schema, progress)
    schema = _mark_assumed_end_uses(raw_table, billing.schema)
    raw_table, schema = remove_rare_fuels(raw_table, schema)
    datasets = [billing.attach_bills(dataset) for dataset in _read_datasets(raw_table, schema, progress)]
    for dataset in datasets if to_fit else ():
        progress.raise_if_cancelled()
        _validate_fittable(dataset)
    raise_on_suspected_errors(datasets, schema, progress)
    if to_fit:
        datasets = attach_sales(datasets, schema, progress)
    return tuple(add_unit_warnings(dataset, schema) for dataset in datasets)
