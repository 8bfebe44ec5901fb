"""Generation of estimate columns from questionnaire responses, and the notes that describe the method."""

import dataclasses
from collections.abc import Iterator

import numpy as np
import pandas as pd
from msgspec.structs import replace

from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import Progress
from recs_desktop.core.text_formatting import join_with_and, to_mid_sentence_case
from recs_desktop.derived_columns.derivation import add_derived_columns
from recs_desktop.engineering.fuels import NON_ELECTRIC_FUELS, uses_built_in_estimates
from recs_desktop.engineering.questionnaire.billing_facts import BillingFacts
from recs_desktop.engineering.questionnaire.fuel_types import infer_fuel_type
from recs_desktop.engineering.questionnaire.fuel_use import fill_with_user_share
from recs_desktop.engineering.questionnaire.imputation import impute_responses, infer_fuel_use
from recs_desktop.engineering.questionnaire.questions import (
    STATE,
    compute_engineering_columns,
    get_question_specs,
    read_questions,
    use_engineering_end_uses,
)
from recs_desktop.engineering.questionnaire.solid_fuels import (
    infer_secondary_heating,
    match_billed_solid_fuels,
)
from recs_desktop.engineering.questionnaire.uec import (
    UNIVERSAL_OWNERSHIP,
    compute_uec_estimates,
    ensure_uec_residual,
    read_ownership,
    resolve_uec,
)
from recs_desktop.engineering.regions import DEFAULT_REGION, REGION_LABELS, get_constant_region
from recs_desktop.io.codes import resolve_codes
from recs_desktop.schema.data_schema import DataSchema, EndUse, Fuel
from recs_desktop.schema.raw_table import RawTable


def uses_uec_estimates(fuel: Fuel) -> bool:
    """Return whether any end use of `fuel` is estimated as ownership × unit energy consumption (UEC)."""
    return any(end_use.typical for end_use in fuel.end_uses)


def list_response_columns(schema: DataSchema) -> list[str]:
    """Return the distinct columns that the questions and the ownership settings of `schema` read."""
    ownership_questions = (
        end_use.typical.owned for fuel in schema.fuels for end_use in fuel.end_uses if end_use.typical
    )
    questions = (*schema.questions.values(), *ownership_questions)
    return list(dict.fromkeys(question.column for question in questions if question.column))


def add_default_end_uses(schema: DataSchema) -> DataSchema:
    """Add the end uses that a specification may omit: the engineering model's, or the residual end use."""
    fuels = (
        use_engineering_end_uses(fuel)
        if schema.questions and not fuel.end_uses
        else ensure_uec_residual(fuel)
        for fuel in schema.fuels
    )
    return replace(schema, fuels=tuple(fuels))


def _build_response_table(raw_table: RawTable, schema: DataSchema) -> RawTable:
    """Return `raw_table` with the derived columns that questions read.

    Missing-value codes are retained, because a question can treat them differently from a blank.
    """
    response_columns = {column.casefold() for column in list_response_columns(schema)}
    names = list(schema.derived)
    # Later derived columns may depend on the estimates, which do not exist yet.
    read_indices = [index for index, name in enumerate(names) if name.casefold() in response_columns]
    required_names = names[: max(read_indices, default=-1) + 1]
    responses = resolve_codes(raw_table, replace(schema, missing=(), missing_columns=()))
    if not required_names:
        return responses
    derived = add_derived_columns(
        raw_table, replace(schema, derived={name: schema.derived[name] for name in required_names})
    )
    added = {derived.find_column(name): derived.get_column(name) for name in required_names}
    return dataclasses.replace(
        responses, frame=responses.frame.assign(**added), value_labels=derived.value_labels
    )


def _list_uec_end_uses(schema: DataSchema) -> list[tuple[Fuel, EndUse]]:
    pairs = [(fuel, end_use) for fuel in schema.fuels for end_use in fuel.end_uses if end_use.typical]
    used_names = {name.casefold() for name in list_response_columns(schema)}
    for fuel, end_use in pairs:
        if end_use.column.casefold() in used_names:
            raise UserError(
                f"{fuel.name}: “{end_use.label}” needs a new column, and {end_use.column} is in use."
            )
        used_names.add(end_use.column.casefold())
    return pairs


def estimate_from_responses(
    raw_table: RawTable,
    schema: DataSchema,
    runs_engineering_model: bool,
    progress: Progress,
    billing: BillingFacts,
) -> pd.DataFrame:
    """Return the UEC estimates and, if `runs_engineering_model`, the engineering model's, as columns.

    Missing responses are imputed first. The engineering model's columns include its inputs.
    """
    response_table = _build_response_table(raw_table, schema)
    home_count = len(raw_table.frame)
    response_table.require_columns(list_response_columns(schema))
    characteristics = read_questions(response_table, schema, billing.characteristics)
    uec_end_uses = _list_uec_end_uses(schema)
    ownership = {
        end_use.column: read_ownership(response_table, schema, fuel, end_use)
        for fuel, end_use in uec_end_uses
        if end_use.typical and end_use.typical.owned != UNIVERSAL_OWNERSHIP
    }
    responses = [*characteristics, *ownership.values()]
    # Donors are drawn in the order of the IDs, so that the order of the rows does not matter.
    order = (
        response_table.get_column(schema.id).astype(str).argsort().to_numpy()
        if schema.id
        else np.arange(home_count)
    )
    match_billed_solid_fuels(responses, billing.fuel_use)
    impute_responses(responses, billing.fuel_use, order)
    imputed_values = {
        response.subject: response.values
        for response in characteristics
        if not np.isnan(response.values).all()
    }
    fuel_use = infer_fuel_use(responses, billing.fuel_use, home_count)
    columns = {}
    for fuel, end_use in uec_end_uses:
        progress.raise_if_cancelled()
        if end_use.column in ownership:
            counts = ownership[end_use.column].values
        else:
            counts = fill_with_user_share(fuel_use.get(infer_fuel_type(fuel), np.ones(home_count)))
        columns[end_use.column] = compute_uec_estimates(fuel, end_use, counts, imputed_values)
    estimates = pd.DataFrame(columns, index=raw_table.frame.index, dtype=np.float64)
    if not runs_engineering_model:
        return estimates
    inputs = imputed_values | infer_secondary_heating(imputed_values, billing.fuel_use)
    return estimates.join(compute_engineering_columns(estimates.index, schema, inputs, fuel_use, progress))


def depends_on_billing(raw_table: RawTable, schema: DataSchema) -> bool:
    """Return whether `schema` makes estimates from responses, and there are `BillingFacts` for them."""
    uses_responses = any(
        uses_uec_estimates(fuel) or (schema.questions and uses_built_in_estimates(fuel))
        for fuel in schema.fuels
    )
    has_other_fuel = any(infer_fuel_type(fuel) in NON_ELECTRIC_FUELS for fuel in schema.fuels)
    return uses_responses and bool(has_other_fuel or raw_table.attached or schema.bills.year)


def _describe_engineering_inputs(schema: DataSchema) -> str:
    topics = [
        to_mid_sentence_case(get_question_specs()[name].label.partition(",")[0])
        for name in schema.questions
        if name != "region"
    ]
    basis = f", from the answers on {join_with_and(topics)}" if topics else ""
    region = get_constant_region(schema)
    adjustment = (
        "" if region == DEFAULT_REGION else f", adjusted for {REGION_LABELS.get(region, 'its region')}"
    )
    return (
        f"The engineering estimates are RECS Desktop's own{basis}. Every other characteristic of a home is "
        f"typical of its year, housing type, size and climate in RECS{adjustment}."
    )


def iter_response_notes(schema: DataSchema, fuel: Fuel, has_weather_file: bool = False) -> Iterator[str]:
    """Yield the notes on how the estimates of `fuel` were made, which every export includes."""
    available = set(schema.questions)
    if STATE in available or has_weather_file:
        available |= {"heating_degree_days", "cooling_degree_days"}
    if uses_uec_estimates(fuel):
        yield "The estimates are unit energy consumption times ownership, as in conditional demand analysis."
        scaling_names = {
            scaling_name
            for end_use in fuel.end_uses
            if end_use.typical
            for scaling_name in resolve_uec(fuel, end_use.typical, end_use.label)[1]
        }
        if unavailable := [name.replace("_", " ") for name in sorted(scaling_names - available)]:
            yield f"They are not scaled by {join_with_and(unavailable)}, which the data does not give."
        residual_label = fuel.labels[fuel.unknown_index]
        yield f"{residual_label} is the residual end use: it includes every use that is not listed."
    elif uses_built_in_estimates(fuel):
        yield _describe_engineering_inputs(schema)
    else:
        return
    if has_weather_file and "heating_degree_days" not in schema.questions:
        yield "Degree days are those of the study year in the file of weather."
    elif STATE in schema.questions and "heating_degree_days" not in schema.questions:
        yield "Degree days are each state's normals for 1981 to 2010, averaged over its homes in RECS 2020."
    yield (
        "A missing answer is inferred from the home's other answers, or else imputed from a similar home "
        "drawn at random. A missing amount is imputed by the mean."
    )
    if infer_fuel_type(fuel) in NON_ELECTRIC_FUELS and len(schema.fuels) > 1:
        yield (
            f"A home with bills for another fuel and none for {to_mid_sentence_case(fuel.name)} "
            "counts as a user only if its answers say so."
        )
