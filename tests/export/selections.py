"""Export settings that select every result, for the tests that must see them all."""

from recs_desktop.export.selection import ExportSelection
from recs_desktop.specification import ALL_SECTIONS, DEFAULT_SECTIONS

ALL_RESULTS = ExportSelection(include_all=True)


def select_all_sections(run):
    """Return `run` with every section of the report, unless it has its own selection."""
    has_default_sections = run.specification.reporting.sections == DEFAULT_SECTIONS
    return run.with_report_sections(ALL_SECTIONS) if has_default_sections else run
