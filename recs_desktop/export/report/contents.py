"""Assembly of the report from its sections: the findings, the selected tables and the appendices."""

from collections.abc import Callable, Iterable
from functools import partial
from string import ascii_uppercase

from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.export.metadata import format_primary_model, get_quality_ratings, get_run_title
from recs_desktop.export.report import appendices, front_matter, scenarios, tables, why
from recs_desktop.export.report.context import ReportContext
from recs_desktop.export.report.elements import Heading, Report, ReportElement, ReportTable, translate_element
from recs_desktop.reporting.terminology import build_run_terminology
from recs_desktop.run import Run
from recs_desktop.specification import APPENDICES, ReportSection
from recs_desktop.tables.quality_rating import RATING_LABELS, RATING_LEVELS

SECTION_TITLES: dict[ReportSection, str] = {
    "findings": "Findings",
    "main_totals": "Main totals",
    "end_uses": "Totals by end use",
    "breakdowns": "Breakdowns",
    "appliances": "Appliances",
    "monthly": "Month by month",
    "costs": "Costs and emissions",
    "why": "Why the estimates were corrected",
    "scenarios": "Scenarios",
    "data": "Data",
    "method": "Method",
    "diagnostics": "Diagnostics",
}


def build_report(
    run: Run, lock_statement: str = "", checks: bool = True, progress: Progress = SILENT
) -> Report:
    """Build the elements of the report. `lock_statement` says whether `run` followed a locked specification.

    With `checks`, the diagnostics include the primary model's checklist, which is computed if necessary.
    """
    context = ReportContext(run, progress)
    selected_sections = run.specification.reporting.sections
    if checks and "diagnostics" in selected_sections:
        progress.report("Checklist", 0)
        checks = bool(context.find_tables_by_fuel("checklist"))
    builders: dict[ReportSection, Callable[[ReportContext], Iterable[ReportElement]]] = {
        "findings": front_matter.build_findings_section,
        "main_totals": tables.build_main_totals_section,
        "end_uses": tables.build_end_uses_section,
        "breakdowns": tables.build_breakdowns_section,
        "appliances": tables.build_appliances_section,
        "monthly": tables.build_monthly_section,
        "costs": tables.build_costs_section,
        "why": why.build_why_section,
        "scenarios": scenarios.build_scenarios_section,
        "data": appendices.build_data_section,
        "method": partial(appendices.build_method_section, lock_statement=lock_statement),
        "diagnostics": partial(appendices.build_diagnostics_section, checks=checks),
    }
    elements = list(front_matter.build_title_section(context))
    written_sections: list[ReportSection] = []
    for section in (section for section in SECTION_TITLES if section in selected_sections):
        progress.report(SECTION_TITLES[section], len(written_sections) / len(selected_sections))
        if section_elements := list(filter(_has_content, builders[section](context))):
            elements += [
                _build_section_heading(section, written_sections),
                *context.get_paragraphs(f"about_{section}"),
                *section_elements,
            ]
            written_sections.append(section)
    terminology = build_run_terminology(run)
    elements = [translate_element(element, terminology) for element in elements]
    return Report(
        get_run_title(run), _format_footer(run), elements, run.specification.reporting.author.strip()
    )


def _has_content(element: ReportElement) -> bool:
    return not isinstance(element, ReportTable) or bool(element.rows)


def _build_section_heading(section: ReportSection, previous_sections: list[ReportSection]) -> Heading:
    """Number a section, or letter an appendix. The first appendix starts a new page."""
    if section in APPENDICES:
        appendix_index = sum(other in APPENDICES for other in previous_sections)
        title = f"Appendix {ascii_uppercase[appendix_index]}. {SECTION_TITLES[section]}"
        return Heading(title, starts_page=bool(previous_sections) and not appendix_index)
    return Heading(f"{len(previous_sections) + 1}. {SECTION_TITLES[section]}")


def _format_footer(run: Run) -> str:
    worst_level = max((rating.level for rating in get_quality_ratings(run).values()), key=RATING_LEVELS.index)
    status = ["Simulated data"] * run.provenance.simulated + [f"Quality rating: {RATING_LABELS[worst_level]}"]
    return " · ".join([*status, f"Primary model: {format_primary_model(run)}", run.provenance.source])
