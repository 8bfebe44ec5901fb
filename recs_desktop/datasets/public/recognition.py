"""Recognition of EIA's public files, and generation of their schemas, labels and engineering estimates.

`add_estimates` also generates the estimates of a user's own survey, from its responses.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import msgspec
import numpy as np
import pandas as pd

from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.core.text_formatting import join_with_and
from recs_desktop.datasets.public.questionnaire import (
    compute_summed_columns,
    extract_responses,
    read_characteristics,
)
from recs_desktop.emulation.homes import list_emulated_columns
from recs_desktop.engineering.assumptions import EngineeringParameters, resolve_assumptions
from recs_desktop.engineering.characteristics import HomeCharacteristics
from recs_desktop.engineering.estimates import build_estimate_frame
from recs_desktop.engineering.fuels import (
    BuiltInFuel,
    get_built_in_labels,
    load_built_in_fuels,
    uses_built_in_estimates,
)
from recs_desktop.engineering.questionnaire.billing_facts import BillingFacts
from recs_desktop.engineering.questionnaire.columns import (
    estimate_from_responses,
    iter_response_notes,
    uses_uec_estimates,
)
from recs_desktop.engineering.questionnaire.input_columns import INPUT_PREFIX
from recs_desktop.io.codes import match_codes
from recs_desktop.io.public.definitions import BilledFuel, PublicSurvey
from recs_desktop.io.public.identification import (
    find_complete_replicates,
    get_recognized_survey,
    identify_public_survey,
    identify_survey_by_columns,
)
from recs_desktop.schema.data_schema import (
    DataSchema,
    Fuel,
    OfficialEstimateSpec,
    format_end_use_key,
    parse_end_use_key,
)
from recs_desktop.schema.generic_schema import load_generic_schema
from recs_desktop.schema.numeric_columns import read_numbers
from recs_desktop.schema.raw_table import RawTable

MAX_COLUMNS_IN_MESSAGE = 8
MAX_MISSING_QUESTION_SHARE = 0.2
"""Versions of one survey differ by a few questions. A file that lacks more than this share is an extract."""
MIN_BILL_COUNT = 5
"""A fuel other than the first is calibrated only if this many homes have a bill that is not imputed."""


def recognize_survey(raw_table: RawTable) -> PublicSurvey | None:
    """Return the public survey that `raw_table` is, or is an extract of."""
    has_generic_schema = all(map(raw_table.find_column, (load_generic_schema().bill, format_end_use_key(0))))
    return None if has_generic_schema else identify_public_survey(raw_table)


def build_public_schema(raw_table: RawTable) -> DataSchema | None:
    """Return a recognized file's schema, or None. It has no fuels if `get_unmet_requirement` reports one."""
    survey = recognize_survey(raw_table)
    if survey is None:
        return None
    billed = {} if get_unmet_requirement(raw_table) else survey.fuels
    if billed and survey.sums:
        raw_table = raw_table.add_columns(
            pd.DataFrame(compute_summed_columns(raw_table, survey), index=raw_table.frame.index)
        )
    fuels = [
        _build_public_fuel(raw_table, built_in, billed[key])
        for key, built_in in load_built_in_fuels().items()
        if key in billed and raw_table.find_column(billed[key].bill)
    ]
    return DataSchema(
        id=raw_table.find_column(survey.id),
        weight=raw_table.find_column(survey.weight),
        replicates=find_complete_replicates(raw_table, survey),
        scheme=survey.replicates.scheme,
        fay=survey.replicates.fay,
        cells=tuple(filter(None, map(raw_table.find_column, survey.cells))),
        fuels=drop_rare_fuels(raw_table, fuels),
        recognised=survey.key,
    )


def _replace_input_columns(raw_table: RawTable, added: pd.DataFrame) -> RawTable:
    """Drop the model's earlier input columns, and exempt those of `added` from the missing-value codes."""
    derived = [name for name in raw_table.history.derived if not name.startswith(INPUT_PREFIX)]
    derived += [name for name in added.columns if name.startswith(INPUT_PREFIX)]
    stale = [name for name in raw_table.frame.columns if name.startswith(INPUT_PREFIX)]
    history = msgspec.structs.replace(raw_table.history, derived=tuple(derived))
    return replace(raw_table, frame=raw_table.frame.drop(columns=stale), history=history)


def drop_rare_fuels(raw_table: RawTable, fuels: Sequence[Fuel]) -> tuple[Fuel, ...]:
    """Drop each fuel after the first that has built-in estimates and fewer than `MIN_BILL_COUNT` bills."""

    def is_rare(fuel: Fuel) -> bool:
        if not raw_table.find_column(fuel.bill):
            return False
        bills, issues = read_numbers(raw_table, fuel.bill)
        is_imputed = (
            match_codes(raw_table.get_column(fuel.imputed), fuel.imputed_codes) if fuel.imputed else False
        )
        return not issues and int(np.sum((bills > 0) & np.logical_not(is_imputed))) < MIN_BILL_COUNT

    return (
        *fuels[:1],
        *(fuel for fuel in fuels[1:] if not (uses_built_in_estimates(fuel) and is_rare(fuel))),
    )


def _build_public_fuel(raw_table: RawTable, built_in: BuiltInFuel, billed: BilledFuel) -> Fuel:
    fuel = built_in.build_fuel()
    covered = {end_use for figure in billed.officials for end_use in figure.covers}
    uncovered = [end_use for end_use in built_in.end_uses if end_use not in covered]
    officials = []
    for figure in billed.officials:
        keys = built_in.get_end_use_keys(figure.covers or uncovered)
        columns = tuple(map(raw_table.find_column, figure.columns))
        if all(columns):
            label = figure.label or fuel.labels[parse_end_use_key(keys[0])]
            officials.append(OfficialEstimateSpec(label, keys, columns))
    imputed = raw_table.find_column(billed.imputed.column)
    return msgspec.structs.replace(
        fuel,
        bill=raw_table.find_column(billed.bill),
        cost=raw_table.find_column(billed.cost),
        officials=tuple(officials),
        imputed=imputed,
        imputed_codes=billed.imputed.codes if imputed else (),
    )


def get_unmet_requirement(raw_table: RawTable) -> str:
    """Return why a recognized file cannot be calibrated, or "" if it can or is not recognized."""
    survey = recognize_survey(raw_table)
    if survey is None:
        return ""
    if not survey.characteristics:
        year = "a file whose year is not known" if survey.any_year else "that survey"
        reason = f"there are no built-in engineering estimates for {year}"
    elif requirement := _describe_missing_questions(raw_table, survey):
        reason = requirement
    elif not any(raw_table.find_column(fuel.bill) for fuel in survey.fuels.values()):
        reason = f"it has no bill ({' or '.join(fuel.bill for fuel in survey.fuels.values())})"
    else:
        return ""
    instruction = "Open EIA's complete public file, or join" if survey.characteristics else "Join"
    return (
        f"{raw_table.name} is {survey.title} data, but {reason}. Its published end uses cannot stand in for "
        f"estimates, because they already add up to the bill. {instruction} your own estimates by "
        f"{survey.id} and assign their columns. Weighted totals need neither."
    )


def _find_missing_questions(raw_table: RawTable, survey: PublicSurvey) -> list[str]:
    return [column for column in survey.questions if not raw_table.find_column(column)]


def _format_columns(columns: Sequence[str]) -> str:
    omitted_count = len(columns) - MAX_COLUMNS_IN_MESSAGE
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return ", ".join(columns[:MAX_COLUMNS_IN_MESSAGE]) + suffix


def _describe_missing_questions(raw_table: RawTable, survey: PublicSurvey) -> str:
    """Return why the file has too few questions for engineering estimates, or "" if it has enough."""
    missing = _find_missing_questions(raw_table, survey)
    if len(missing) <= MAX_MISSING_QUESTION_SHARE * len(survey.questions):
        missing = [column for column in missing if column in survey.essential_questions]
    if not missing:
        return ""
    return f"it lacks characteristics that the engineering estimates need ({_format_columns(missing)})"


def list_generated_columns(schema: DataSchema) -> set[str]:
    """Return the columns of `schema` that `add_estimates` generates, and that the file need not have."""
    survey = get_recognized_survey(schema)
    end_uses = (end_use for fuel in schema.fuels for end_use in fuel.end_uses)
    estimate_columns = {
        end_use.column for end_use in end_uses if end_use.typical or end_use.column in get_built_in_labels()
    }
    return {*estimate_columns, *(survey.sums if survey else ()), *list_emulated_columns(schema.simulator)}


def add_estimates(
    raw_table: RawTable, schema: DataSchema, progress: Progress = SILENT, billing: BillingFacts | None = None
) -> RawTable:
    """Return `raw_table` with the estimates of `schema` recomputed, and with a public survey's labels.

    `billing` has what the bills and the weather say of each home, once they have been read.
    """
    survey = get_recognized_survey(schema)
    uses_built_in = any(map(uses_built_in_estimates, schema.fuels))
    labels = dict(get_built_in_labels()) if uses_built_in and not schema.questions else {}
    # A schema that has questions uses those, even in an extract of a public file.
    if survey and uses_built_in and not schema.questions:
        raw_table = raw_table.add_columns(_compute_public_estimates(raw_table, survey, schema, progress))
    runs_engineering_model = uses_built_in and bool(schema.questions)
    if runs_engineering_model or any(map(uses_uec_estimates, schema.fuels)):
        billing = billing or BillingFacts()
        columns = estimate_from_responses(raw_table, schema, runs_engineering_model, progress, billing)
        raw_table = _replace_input_columns(raw_table, columns).add_columns(columns)
    value_labels = {}
    if survey:
        labels |= {
            raw_table.find_column(name): label
            for name, label in survey.labels.items()
            if raw_table.find_column(name)
        }
        value_labels = {
            raw_table.find_column(name): codes
            for name, codes in survey.value_labels.items()
            if raw_table.find_column(name)
        }
    elif not labels:
        return raw_table
    return replace(
        raw_table,
        column_labels={**labels, **raw_table.column_labels},
        value_labels={**value_labels, **raw_table.value_labels},
    )


def _compute_public_estimates(
    raw_table: RawTable, survey: PublicSurvey, schema: DataSchema, progress: Progress
) -> pd.DataFrame:
    if not survey.characteristics:
        raise UserError(f"There are no built-in engineering estimates for {survey.title}.")
    if requirement := _describe_missing_questions(raw_table, survey):
        raise UserError(f"{raw_table.name} is set up as {survey.title}, but {requirement}.")
    responses = extract_responses(raw_table, survey, schema)
    parameters = EngineeringParameters(resolve_assumptions(schema.assumptions))

    def read_batch(batch: slice) -> HomeCharacteristics:
        return read_characteristics(replace(responses, frame=responses.frame.iloc[batch]), survey, parameters)

    estimates = build_estimate_frame(read_batch, raw_table.frame.index, parameters, progress)
    return estimates.assign(**compute_summed_columns(raw_table, survey))


def is_imputation_flag_missing(schema: DataSchema, fuel: Fuel) -> bool:
    """Return whether the survey imputed some bills of `fuel` and no column flags them."""
    survey = get_recognized_survey(schema)
    billed = survey.fuels.values() if survey else ()
    return not fuel.imputed and any(fuel.bill.upper() == billed_fuel.bill for billed_fuel in billed)


def iter_provenance_notes(raw_table: RawTable, schema: DataSchema, fuel: Fuel) -> Iterator[str]:
    """Yield the notes on the origin of the estimates and bills of `fuel`, which every export includes."""
    survey = get_recognized_survey(schema)
    if schema.questions or uses_uec_estimates(fuel):
        yield from iter_response_notes(schema, fuel, "weather" in raw_table.attached)
    if survey is None:
        return
    if uses_built_in_estimates(fuel) and not schema.questions:
        has_overrides = resolve_assumptions(schema.assumptions) != resolve_assumptions({})
        yield (
            "The engineering estimates are RECS Desktop's own, not EIA's. They were computed from the "
            f"characteristics and weather in {survey.title}, the U.S. Energy Information Administration's "
            "survey."
        ) + (" Some of their assumptions were changed from the defaults." if has_overrides else "")
        if missing := _find_missing_questions(raw_table, survey):
            yield (
                f"This version of {survey.title} lacks {_format_columns(missing)}, so the estimates use a "
                "related question where there is one, and otherwise the typical answer."
            )
    if is_imputation_flag_missing(schema, fuel):
        flag = next(
            billed_fuel.imputed.column
            for billed_fuel in survey.fuels.values()
            if billed_fuel.bill == fuel.bill.upper()
        )
        flag_columns = join_with_and(survey.list_source_columns(flag))
        yield (
            f"RECS Desktop cannot tell which bills EIA imputed without {flag_columns}, so "
            "they are fitted with the rest. Join that column, or choose another that flags them."
        )


def find_published_end_uses(columns: Iterable[str]) -> tuple[str, ...]:
    """Return those of a recognized file's `columns` that are EIA's end uses, which sum to the bill."""
    names = list(columns)
    survey = identify_survey_by_columns(names)
    return tuple(name for name in names if survey and re.fullmatch(survey.published, name.upper()))


def reject_published_end_uses(raw_table: RawTable, fuel: Fuel) -> None:
    """Raise `UserError` if `fuel` has one of EIA's published end uses among its estimates."""
    published = set(find_published_end_uses(raw_table.frame.columns))
    rejected = [
        end_use.column for end_use in fuel.end_uses if raw_table.find_column(end_use.column) in published
    ]
    if rejected:
        column_list = ", ".join(rejected[:MAX_COLUMNS_IN_MESSAGE])
        raise UserError(
            f"{raw_table.name}: {column_list} cannot be calibrated. EIA's published "
            "end uses already add up to the total. Use the built-in engineering estimates or your own, and "
            "give the published columns as official figures."
        )
