"""The list of all decisions of a setup."""

from recs_desktop.preprocessing.setup.review.decision import Decision, SetupState
from recs_desktop.preprocessing.setup.review.files import iter_file_decisions
from recs_desktop.preprocessing.setup.review.fuels import iter_fuel_decisions
from recs_desktop.preprocessing.setup.review.presentation import iter_presentation_decisions
from recs_desktop.preprocessing.setup.review.questions import iter_question_decisions
from recs_desktop.preprocessing.setup.review.sample import iter_sample_decisions

DECISION_GROUPS = {
    "Files": iter_file_decisions,
    "Fuels and their estimates": iter_fuel_decisions,
    "Sample": iter_sample_decisions,
    "Units": iter_presentation_decisions,
    "Questions": iter_question_decisions,
}


def list_decisions(state: SetupState) -> dict[str, list[Decision]]:
    """Return the decisions of `state` by the title of their group. Empty groups are omitted."""
    groups = {title: list(iter_decisions(state)) for title, iter_decisions in DECISION_GROUPS.items()}
    return {title: decisions for title, decisions in groups.items() if decisions}
