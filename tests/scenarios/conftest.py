import pytest

from tests.scenario_survey import fit_survey


@pytest.fixture(scope="session")
def survey_run():
    return fit_survey()
