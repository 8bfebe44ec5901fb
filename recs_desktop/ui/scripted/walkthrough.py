"""A scripted walk through the setup of a user's files, from the drop to each fuel's summary."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from PySide6.QtWidgets import QScrollArea

from recs_desktop.core.files import sanitize_filename, write_atomically
from recs_desktop.ui.data.page import TABS
from recs_desktop.ui.data.review_tab import ReviewTab
from recs_desktop.ui.scripted.automation import drop_files, get_current_panel, wait_until_idle
from recs_desktop.ui.window import MainWindow


def _iter_data_screens(window: MainWindow) -> Iterator[str]:
    """Show each screenful of the review and then each section of the Data page, and yield its title."""
    page = window.get_page("Data")
    scroll_bar = page.show_tab(ReviewTab).findChild(QScrollArea).verticalScrollBar()
    for position in range(0, scroll_bar.maximum() + scroll_bar.pageStep(), max(scroll_bar.pageStep(), 1)):
        scroll_bar.setValue(position)
        yield "Review"
    scroll_bar.setValue(0)
    for sections in TABS.values():
        for title, section_class in sections.items():
            if section_class is not ReviewTab and section_class.is_applicable(page.session):
                page.show_tab(section_class)
                yield title


def _iter_summaries(window: MainWindow) -> Iterator[str]:
    """Select each fuel in turn, and yield the title of its screen."""
    for fuel in window.workspace.fuels:
        window.workspace.select_fuel(fuel.name)
        yield f"Summary of {fuel.name}"


def _draw_screens(
    window: MainWindow, iter_screens: Callable[[MainWindow], Iterator[str]], directory: Path | None
) -> Iterator[str]:
    """Draw each screen and yield its title. With `directory`, save each one there in both themes."""
    for theme_name in ("Dark", "Light") if directory else (window.theme.name,):
        window.theme.name = theme_name
        window.theme.apply()
        for number, title in enumerate(iter_screens(window), 1):
            wait_until_idle(window)
            screenshot = window.grab()
            if directory:
                with write_atomically(
                    directory / sanitize_filename(f"{theme_name} {number:02} {title}.png")
                ) as path:
                    screenshot.save(str(path), "PNG")
            yield title


def walk_through_setup(
    window: MainWindow,
    paths: Sequence[Path],
    log: Callable[[str], object],
    screenshot_directory: Path | None = None,
) -> list[str]:
    """Drop `paths` on `window`, accept the proposal and open each fuel's summary. Return the failures."""
    window.document.mark_clean()
    drop_files(window, paths)
    wait_until_idle(window)
    page = window.get_page("Data")
    if not page.session.load_result:
        return ["The files gave no setup."]
    for title in _draw_screens(window, _iter_data_screens, screenshot_directory):
        log(f"Drew {title}")
    review = page.show_tab(ReviewTab)
    for row in review.rows.values():
        log(row.decision.format_line())
    if not review.accept_button.isEnabled():
        return [f"The proposed setup cannot be fitted. {page.banner.label.text()}"]
    review.accept_button.click()
    wait_until_idle(window)
    failures = []
    for title in _draw_screens(window, _iter_summaries, screenshot_directory):
        if window.navigation.current_key == "Summary" and get_current_panel(window).table:
            log(f"Drew {title}")
        else:
            failures.append(f"{title} is missing.")
    return failures
