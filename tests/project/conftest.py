import shutil

import pytest

from recs_desktop.project.file.archive import save_project
from recs_desktop.specification import Reporting
from tests.project.projects import build_project
from tests.studies import simulate_small_frame


@pytest.fixture(scope="session")
def _session_project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("project")
    project = build_project(
        simulate_small_frame(), directory, models=("I", "II"), reporting=Reporting((("TYPEHUQ",),))
    )
    save_project(project, directory / "study.recs")
    return project, directory / "study.recs"


@pytest.fixture
def project(_session_project):
    return _session_project[0]


@pytest.fixture
def project_path(_session_project, tmp_path):
    """A copy of the file of `project`, alone in a directory."""
    return shutil.copy(_session_project[1], tmp_path / "study.recs")
