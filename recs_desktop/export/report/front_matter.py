"""The report's first pages: the title, the quality rating and the findings."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from recs_desktop.export.metadata import (
    get_quality_ratings,
    get_run_title,
    list_run_data_warnings,
    list_run_warnings,
)
from recs_desktop.export.report.context import ReportContext
from recs_desktop.export.report.elements import Heading, RatingBox, ReportElement, Text
from recs_desktop.reporting.results.methods import BOUNDS_95
from recs_desktop.tables.quality_rating import RATING_LABELS, RATING_LEVELS, RATING_MEANINGS
from recs_desktop.tables.table import format_value

_SECONDARY_TOPICS = ("The total", "Official figures", "Choice of model")
_MAX_DATA_WARNINGS = 4


def build_title_section(context: ReportContext) -> Iterator[ReportElement]:
    """Yield the title, byline, quality rating and warnings, which every report has."""
    run = context.run
    created = datetime.fromisoformat(run.provenance.created)
    byline = (
        run.specification.reporting.author.strip(),
        f"{created.day} {created:%B %Y}",
        run.provenance.source,
    )
    yield Heading(get_run_title(run), 1)
    yield Text(" · ".join(filter(None, byline)), "byline")
    yield _build_rating_box(context)
    yield from (Text(warning, "warning") for warning in list_run_warnings(run))


def _build_rating_box(context: ReportContext) -> RatingBox:
    """Show the worst rating of any fuel, and each fuel's checks that did not pass."""
    ratings = get_quality_ratings(context.run)
    worst_level = max((rating.level for rating in ratings.values()), key=RATING_LEVELS.index)
    fuels_by_line: dict[str, list[str]] = {}
    for fuel, rating in ratings.items():
        steps = "; ".join(reason.step_label.lower() for reason in rating.reasons)
        line = f"{rating.label} ({steps})." if steps else f"{rating.label}."
        fuels_by_line.setdefault(line, []).append(fuel)
    lines = [f"{', '.join(fuels)}: {line}" for line, fuels in fuels_by_line.items()]
    title = f"Quality rating: {RATING_LABELS[worst_level]}"
    if worst_level == "sound":
        return RatingBox(worst_level, title, (RATING_MEANINGS[worst_level],))
    if "findings" not in context.run.specification.reporting.sections:
        lines += [reason.text for rating in ratings.values() for reason in rating.reasons]
    return RatingBox(worst_level, f"{title}. {RATING_MEANINGS[worst_level]}", tuple(dict.fromkeys(lines)))


def build_findings_section(context: ReportContext) -> Iterator[ReportElement]:
    summaries = context.find_tables_by_fuel("summary")
    for fuel, summary in summaries:
        yield Heading(summary.title, 3)
        if fuel == context.fuels[0]:
            yield from context.build_figures(
                replace(summary, title=f"{fuel} by end use", notes=(), rating=None)
            )
            yield from map(Text, summary.all_notes)
            yield from _select_findings(context, fuel, ("Largest changes", *_SECONDARY_TOPICS))
        else:
            yield Text(" ".join(summary.all_notes))
            yield from _select_findings(context, fuel, ("Largest changes",))
    # A copy for sharing may have been saved before there were summaries.
    for fuel in () if summaries else context.fuels:
        yield from context.build_fuel_heading(fuel)
        yield from _select_findings(context, fuel, ("Largest end uses", "The remainder", *_SECONDARY_TOPICS))
    for table in context.find_tables(context.fuels[0], "all_fuels"):
        total_column = table.get_column("estimate")
        total, lower, upper = (
            format_value(table.data[key].iloc[-1], total_column) for key in ("estimate", *BOUNDS_95)
        )
        if total:
            yield Heading(f"All fuels: {total} {total_column.unit} (95% interval {lower} to {upper})", 3)
            yield Text(" ".join(table.all_notes))
    yield from _build_rating_section(context)


def _select_findings(context: ReportContext, fuel: str, topics: tuple[str, ...]) -> Iterator[Text]:
    for table in context.find_tables(fuel, "findings"):
        yield from (Text(text, lead=f"{topic}.") for topic, text in table.data.to_numpy() if topic in topics)


def _build_rating_section(context: ReportContext) -> Iterator[ReportElement]:
    yield Heading("Quality of the estimates", 3)
    yield from context.get_paragraphs("quality")
    shown_remedies: set[str] = set()
    for fuel, rating in get_quality_ratings(context.run).items():
        for reason in rating.reasons:
            lead = (
                f"{fuel}, {reason.step_label.lower()}." if len(context.fuels) > 1 else f"{reason.step_label}."
            )
            remedy = "" if reason.remedy in shown_remedies else reason.remedy
            shown_remedies.add(reason.remedy)
            yield Text(f"{reason.text} {remedy}".strip(), "small", lead)
    if data_warnings := list_run_data_warnings(context.run):
        is_listed_later = (
            len(data_warnings) > _MAX_DATA_WARNINGS and "data" in context.run.specification.reporting.sections
        )
        shown = (
            [*data_warnings[:_MAX_DATA_WARNINGS], "The appendix has the others."]
            if is_listed_later
            else data_warnings
        )
        yield Text(" ".join(shown), "small", "Data warnings.")
