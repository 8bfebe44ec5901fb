"""The text of the Data page's banner, which says what stops a fit."""

from recs_desktop.billing.errors import BillsError
from recs_desktop.datasets.public import recognition
from recs_desktop.project.loading import LoadResult, has_unassigned_roles
from recs_desktop.ui.data.edit_session import SchemaEditSession
from recs_desktop.ui.widgets import elide_text
from recs_desktop.validation.suspected_errors import SuspectedErrorsDetected

MAX_MESSAGE_LENGTH = 600


def _describe_result(load_result: LoadResult) -> str:
    data = load_result.data
    failure = load_result.failure
    if isinstance(failure, SuspectedErrorsDetected):
        errors = (
            f"{len(failure.issues)} suspected data errors" if failure.issues[1:] else "a suspected data error"
        )
        return f"The checks found {errors}. Correct or confirm each one before fitting."
    if failure:
        message = elide_text(load_result.error, MAX_MESSAGE_LENGTH)
        return f"{failure.summary}\n{message}" if isinstance(failure, BillsError) else message
    if data.datasets:
        return load_result.notice
    if not data.layout.fuels:
        return recognition.get_unmet_requirement(data.source) or (
            "No bills were found. Drop a file of bills on this window, or choose the column of annual bills."
        )
    fuel = next((fuel for fuel in data.layout.fuels if has_unassigned_roles(fuel, data)), None)
    if not fuel:
        return ""
    if not (fuel.bill or "bills" in data.source.attached):
        return f"Choose the annual bill of {fuel.name}, or drop a file of bills on this window."
    if fuel.end_uses:
        return "Under Estimates, choose the column of at least one question."
    return f"Under End uses, choose where the estimates of {fuel.name} come from."


def describe_status(session: SchemaEditSession) -> str:
    """Return what the user must resolve and which data a fit would use, or "" if the data is ready."""
    assert session.load_result
    status = _describe_result(session.load_result)
    data_in_use = session.workspace.data
    if not (session.is_pending and data_in_use and data_in_use.datasets):
        return status
    if data_in_use.path == session.data.path:
        return f"{status}\nThese changes are not applied, so a fit uses the data as it was.".strip()
    return (
        f"{status}\n{session.data.source.name} is not in use, so a fit still uses {data_in_use.source.name}."
    )
