"""A panel that shows a Table's title, warnings, figure or numbers, and notes, with Copy and Save buttons."""

from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QButtonGroup, QHBoxLayout, QSizePolicy, QStackedWidget, QWidget

from recs_desktop.core.errors import UserError
from recs_desktop.core.files import sanitize_filename
from recs_desktop.core.progress import Progress
from recs_desktop.export.text import write_csv
from recs_desktop.plots.files import save_figure
from recs_desktop.plots.view import FigureView
from recs_desktop.tables.table import Table
from recs_desktop.ui.tables.notes import NotesView
from recs_desktop.ui.tables.quality_rating import RatingBadge, format_rating
from recs_desktop.ui.tables.view import TableView, find_common_unit
from recs_desktop.ui.theme import PaletteWatcher, get_figure_palette
from recs_desktop.ui.widgets import (
    Banner,
    build_button,
    build_column,
    build_label,
    build_row,
    elide_text,
    prompt_for_save_path,
)
from recs_desktop.ui.workspace import Workspace

FIGURE_FILE_TYPES = {".png": "PNG image", ".svg": "SVG drawing", ".pdf": "PDF document"}
TABLE_FILE_TYPES = {".csv": "CSV file"}
MAX_WARNING_LENGTH = 130
WITHHELD_MESSAGE = (
    "This result is based on too few households to be copied or saved. To override this, turn on "
    "Export > Disclose small groups."
)


class TablePanel(QWidget):
    cell_activated = Signal(int, str)
    """Emitted with the row index and column key of a value activated in the figure or the table."""

    def __init__(self, workspace: Workspace, is_compact: bool = False) -> None:
        super().__init__()
        self.workspace = workspace
        self.is_compact = is_compact
        self.table: Table | None = None
        self._source: tuple[Table, tuple[str, str]] | None = None
        """The table before translation, and the survey's unit that `table` has."""
        self.build_suppressed_table: Callable[[Progress], Table | None] | None = None
        """Builds the table for copying or saving, with small cells suppressed; None if it is all withheld."""
        self.title_label = build_label(role="heading" if is_compact else "title", wrap=True)
        self.title_label.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        self.controls_layout = QHBoxLayout()
        """The row below the title, to which the parent adds its controls."""
        self.warning_banner = Banner("warning")
        self.details_button = build_button("Details", self._update_annotations, "link")
        self.details_button.setCheckable(True)
        self.warning_banner.row_layout.addWidget(self.details_button)
        self.rating_badge = RatingBadge()
        self.rating_badge.toggled.connect(self._update_annotations)
        self.figure_view = FigureView()
        self.table_view = TableView()
        self.message_label = build_label(role="secondary", wrap=True)
        self.message_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.views = QStackedWidget()
        for view in (self.message_label, self.figure_view, self.table_view):
            self.views.addWidget(view)
        self.notes_view = NotesView()

        self.figure_button = build_button("Figure")
        self.numbers_button = build_button("Numbers")
        self.copy_button = build_button("Copy", self.copy)
        self.save_button = build_button("Save…", self.save)
        button_group = QButtonGroup(self)
        for button in (self.figure_button, self.numbers_button):
            button.setCheckable(True)
            button_group.addButton(button)
        self.figure_button.setChecked(True)
        self.figure_button.toggled.connect(self._update_views)
        buttons = (
            self.rating_badge,
            self.figure_button,
            self.numbers_button,
            self.copy_button,
            self.save_button,
        )

        self.content_layout = build_row(self.views)
        layout = build_column(
            build_row(self.title_label, *buttons),
            self.controls_layout,
            self.warning_banner,
            self.content_layout,
            self.notes_view,
        )
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setStretchFactor(self.content_layout, 1)
        self.setLayout(layout)
        self.figure_view.cell_activated.connect(self.cell_activated)
        self.table_view.cell_activated.connect(self.cell_activated)
        self.table_view.prepare_copy = self._copy_suppressed
        self.table_view.copy_rejected.connect(workspace.failed)
        self.show_message("")
        PaletteWatcher(self, self._redraw_table)

    def set_tab_order(self, *controls: QWidget) -> None:
        """Insert `controls` in the tab order after the Save button, to match their position on screen."""
        for first, second in pairwise((self.save_button, *controls)):
            self.setTabOrder(first, second)

    def show_message(self, text: str, title: str = "") -> None:
        self.table = None
        self.message_label.setText(text)
        self.title_label.setText(title)
        self._update_views()

    def show_table(self, table: Table) -> None:
        terminology = self.workspace.terminology
        if not self.table or self._source != (table, terminology.survey_unit):
            self._source = (table, terminology.survey_unit)
            self.table = terminology.translate_table(table)
            self._update_views()

    @property
    def shows_figure(self) -> bool:
        return bool(self.table and self.table.figure and self.figure_button.isChecked())

    def _update_views(self) -> None:
        table = self.table
        if not self.shows_figure:
            self.figure_view.clear()
        for button in (self.figure_button, self.numbers_button):
            button.setVisible(bool(table and table.figure) and not self.is_compact)
        for button in (self.copy_button, self.save_button):
            button.setVisible(table is not None and not self.is_compact)
        self._update_annotations()
        self.table_view.show_table(None if self.shows_figure else table)
        self.views.setCurrentWidget(
            self.figure_view if self.shows_figure else self.table_view if table else self.message_label
        )
        if table:
            unit = "" if self.shows_figure else find_common_unit(table)
            self.title_label.setText(f"{table.title} ({unit})" if unit else table.title)
            if self.shows_figure:
                self.figure_view.show_table(table, get_figure_palette())

    def _update_annotations(self) -> None:
        """Show the notes, rating and warnings. Long warnings are elided until expanded."""
        table = self.table
        rating = self.table.rating if self.table else None
        self.notes_view.show_text(" ".join(table.all_notes) if table else "")
        self.rating_badge.show_rating(rating)
        # The top bar already shows the notes that apply to the whole data set.
        texts = [text for text in table.warnings if text not in self.workspace.dataset_notes] if table else []
        is_long = any(len(text) > MAX_WARNING_LENGTH for text in texts)
        if is_long and not self.details_button.isChecked():
            texts = [elide_text(text, MAX_WARNING_LENGTH) for text in texts]
        if rating and self.rating_badge.isChecked():
            texts = [format_rating(rating), *(text for text in texts if text not in format_rating(rating))]
        elif rating and rating.level == "unsound":
            texts.insert(0, rating.summary_line)
        self.warning_banner.show_text(" ".join(texts))
        self.details_button.setVisible(is_long)

    def copy(self) -> None:
        if self.shows_figure:
            self.table_view.show_table(self.table)
        self.table_view.copy()

    def _prepare_export(self, table: Table) -> Callable[[Progress], Table]:
        """Return a function for a worker thread that builds the exportable version of `table`."""
        build_suppressed = self.build_suppressed_table

        def build_table(progress: Progress) -> Table:
            if (exportable_table := build_suppressed(progress) if build_suppressed else table) is None:
                raise UserError(WITHHELD_MESSAGE)
            return exportable_table

        return build_table

    def _copy_suppressed(self, table: Table, copy_table: Callable[[Table], None]) -> None:
        def handle_built(exportable_table: Table) -> None:
            copy_table(exportable_table)
            has_suppressed_cells = exportable_table.data.isna().sum().sum() > table.data.isna().sum().sum()
            suppression_note = (
                " Values based on too few households are left blank." if has_suppressed_cells else ""
            )
            self.workspace.status_posted.emit(f"Copied. Paste it into Excel or Word.{suppression_note}")

        if self.build_suppressed_table:
            self.workspace.tasks.start("copy", self._prepare_export(table), handle_built)
        else:
            handle_built(table)

    def save(self) -> None:
        if not (table := self.table):
            return
        file_types = FIGURE_FILE_TYPES | TABLE_FILE_TYPES if self.shows_figure else TABLE_FILE_TYPES
        name = "".join(character for character in table.title if character.isalnum() or character in " ,-")
        build_table = self._prepare_export(table)
        if path := prompt_for_save_path(self, "Save", sanitize_filename(name), file_types):
            self.workspace.write_in_background(
                path, lambda progress: _write_table(build_table(progress), path, progress)
            )

    def _redraw_table(self) -> None:
        if self.table:
            self._update_views()


def _write_table(table: Table, path: Path, progress: Progress) -> None:
    if path.suffix.lower() in FIGURE_FILE_TYPES:
        if not table.figure:
            raise UserError(WITHHELD_MESSAGE)
        save_figure(table, path)
    else:
        write_csv(table, path, progress)
