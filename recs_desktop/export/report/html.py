"""Rendering of a report as one self-contained HTML page."""

import base64
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from recs_desktop.core.files import get_resource_path, write_atomically
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.export.report.elements import Heading, Report, ReportElement, ReportFigure
from recs_desktop.tables.table import Table

TEMPLATES = get_resource_path("resources") / "report"
CHUNK_BYTES = 3 * 2**16
"""A multiple of three, so that the base64 encodings of the chunks can be concatenated."""


@cache
def _load_template(name: str) -> Any:
    import jinja2

    loader = jinja2.FileSystemLoader(TEMPLATES)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.get_template(name)


def render_element(element: ReportElement) -> str:
    """Render `element` in the subset of HTML that Qt's text engine supports, since the PDF uses it."""
    return _load_template("element.html").render(element=element, element_type=type(element).__name__)


def write_html(
    report: Report, path: Path, render_svg: Callable[[Table], bytes], progress: Progress = SILENT
) -> None:
    def iter_chunks() -> Iterator[str]:
        """Yield small strings, since copying a large figure at once would block the window's thread."""
        for index, element in enumerate(report.elements):
            progress.report("Writing the report", index / len(report.elements))
            svg = render_svg(element.table) if isinstance(element, ReportFigure) else b""
            image = [
                base64.b64encode(svg[offset : offset + CHUNK_BYTES]).decode()
                for offset in range(0, len(svg), CHUNK_BYTES)
            ]
            yield from _load_template("element.html").generate(
                element=element, element_type=type(element).__name__, anchor=f"part-{index}", image=image
            )

    headings = (
        (index, element) for index, element in enumerate(report.elements) if isinstance(element, Heading)
    )
    contents = {f"part-{index}": heading.text for index, heading in headings if heading.level == 2}
    page = _load_template("page.html").stream(report=report, parts=iter_chunks(), contents=contents)
    with write_atomically(path) as temporary_path:
        page.dump(str(temporary_path), "utf-8")
