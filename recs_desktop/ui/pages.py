"""The factory of each page. The window imports this module after it is shown, since the import is slow."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QWidget

from recs_desktop.reporting.results.table_spec import Section
from recs_desktop.ui.data.page import DataPage
from recs_desktop.ui.fit.page import FitPage
from recs_desktop.ui.priors.page import PriorsPage
from recs_desktop.ui.projects.runs_page import RunsPage
from recs_desktop.ui.results.page import ResultPage
from recs_desktop.ui.scenarios.page import ScenarioPage
from recs_desktop.ui.workspace import Workspace

PAGE_FACTORIES: dict[str, Callable[[Workspace], QWidget]] = {
    "Data": DataPage,
    "Priors": PriorsPage,
    "Fit": FitPage,
    **{
        section.value: partial(ResultPage, section=section)
        for section in Section
        if section is not Section.RECORD
    },
    Section.SCENARIOS.value: ScenarioPage,
    "Runs": RunsPage,
}
