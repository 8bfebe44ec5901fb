import pytest


@pytest.fixture(autouse=True)
def _application(qapp):
    """Create pytest-qt's QApplication, so that saving a figure does not create another."""
