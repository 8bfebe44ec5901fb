"""The inputs of a table's built-in estimates, for a public file or a user's survey."""

from recs_desktop.core.errors import UserError
from recs_desktop.datasets.public.questionnaire import extract_responses, read_characteristics
from recs_desktop.engineering.assumptions import EngineeringParameters
from recs_desktop.engineering.characteristics import HomeCharacteristics
from recs_desktop.engineering.fuels import uses_built_in_estimates
from recs_desktop.engineering.questionnaire.input_columns import INPUT_PREFIX, read_input_columns
from recs_desktop.io.public.identification import get_recognized_survey
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.raw_table import RawTable


def has_model_inputs(raw_table: RawTable, schema: DataSchema) -> bool:
    """Return whether `read_model_inputs` can read `raw_table`. Runs of earlier releases stored no inputs."""
    if not any(map(uses_built_in_estimates, schema.fuels)):
        return False
    if schema.questions:
        return any(name.startswith(INPUT_PREFIX) for name in raw_table.frame.columns)
    return get_recognized_survey(schema) is not None


def read_model_inputs(
    raw_table: RawTable, schema: DataSchema, parameters: EngineeringParameters
) -> HomeCharacteristics:
    """Return the homes of a dataset's `raw_table`, or of some of its rows, as the engineering model saw them.

    Under the assumptions of `schema`, `estimate_end_uses` of the result reproduces the table's estimates.
    """
    if not has_model_inputs(raw_table, schema):
        raise UserError("This run does not hold the inputs of the built-in engineering model. Fit it again.")
    if schema.questions or not (survey := get_recognized_survey(schema)):
        return read_input_columns(raw_table.frame, schema.questions.keys(), parameters)
    return read_characteristics(extract_responses(raw_table, survey, schema), survey, parameters)
