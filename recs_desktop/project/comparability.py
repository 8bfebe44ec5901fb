"""Detection of end uses that only one of two surveys measures, whose estimates cannot be compared."""

import dataclasses

import numpy as np
import pandas as pd
from msgspec.structs import replace

from recs_desktop.core.arrays import sample_indices
from recs_desktop.core.progress import SILENT
from recs_desktop.datasets.public.questionnaire import (
    extract_responses,
    find_asked_characteristics,
    read_characteristics,
)
from recs_desktop.engineering.assumptions import EngineeringParameters, resolve_assumptions
from recs_desktop.engineering.estimates import build_estimate_frame
from recs_desktop.engineering.fuels import uses_built_in_estimates
from recs_desktop.io.public.definitions import PublicSurvey
from recs_desktop.io.public.identification import get_recognized_survey
from recs_desktop.run import Run
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.fuel_dataset import FuelDataset

MAX_SAMPLE_HOMES = 5000
MAX_UNSHARED_SHARE = 0.5
"""The largest share of an end use's estimates that may depend on questions that only one survey asks."""


def find_incomparable_end_uses(first: Run, second: Run, fuel: str) -> set[str]:
    """Return the labels of the end uses that one run's survey measures and the other's does not."""
    datasets = [run.calibrations[fuel].survey for run in (first, second)]
    schemas = [run.specification.layout for run in (first, second)]
    labels = _get_measured_labels(datasets[0]) ^ _get_measured_labels(datasets[1])
    if all(uses_built_in_estimates(dataset.fuel) for dataset in datasets):
        shared_names = set.intersection(*map(_get_asked_characteristics, datasets, schemas, strict=True))
        for dataset, schema in zip(datasets, schemas, strict=True):
            labels |= _find_unshared_end_uses(dataset, schema, shared_names)
    return labels


def _get_measured_labels(dataset: FuelDataset) -> set[str]:
    pairs = zip(dataset.fuel.end_uses, dataset.estimates.any(axis=0), strict=True)
    return {end_use.label for end_use, is_present in pairs if is_present and not end_use.saturation_assumed}


def _get_asked_characteristics(dataset: FuelDataset, schema: DataSchema) -> set[str]:
    if schema.questions or not (public_survey := get_recognized_survey(schema)):
        return set(schema.questions)
    return find_asked_characteristics(dataset.raw_table, public_survey)


def _find_unshared_end_uses(dataset: FuelDataset, schema: DataSchema, shared_names: set[str]) -> set[str]:
    """Return the labels of the end uses that depend mostly on characteristics outside `shared_names`.

    The engineering estimates of a public survey are computed with and without those characteristics.
    """
    if schema.questions or not (public_survey := get_recognized_survey(schema)):
        return set()
    if not (unshared_names := _get_asked_characteristics(dataset, schema) - shared_names):
        return set()
    responses = extract_responses(dataset.raw_table, public_survey, schema)
    rows = sample_indices(np.arange(len(responses.frame)), MAX_SAMPLE_HOMES)
    frame = responses.frame.iloc[rows]
    parameters = EngineeringParameters(resolve_assumptions(schema.assumptions))

    def compute_estimates(definition: PublicSurvey) -> pd.DataFrame:
        return build_estimate_frame(
            lambda chunk: read_characteristics(
                dataclasses.replace(responses, frame=frame.iloc[chunk]), definition, parameters
            ),
            frame.index,
            parameters,
            SILENT,
        )

    rules = {name: rule for name, rule in public_survey.characteristics.items() if name not in unshared_names}
    complete = compute_estimates(public_survey)
    restricted = compute_estimates(replace(public_survey, characteristics=rules))
    is_unshared = (complete - restricted).abs().sum() > MAX_UNSHARED_SHARE * complete.sum()
    return {end_use.label for end_use in dataset.fuel.end_uses if is_unshared.get(end_use.column, False)}
