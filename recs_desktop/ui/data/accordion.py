"""The sections of one tab of the Data page, as a list of headings of which one is expanded."""

from collections.abc import Mapping
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QPushButton, QWidget

from recs_desktop.ui.data.controls import DataSection
from recs_desktop.ui.data.edit_session import SchemaEditSession
from recs_desktop.ui.widgets import PAGE_MARGINS, build_column, build_label, build_row


class SectionHeader(QPushButton):
    """A section's title, with a summary of its settings."""

    def __init__(self, title: str) -> None:
        super().__init__()
        self.setCheckable(True)
        self.setAutoExclusive(True)
        self.title = title
        self.setProperty("role", "section")
        self.setAccessibleName(title)
        self.summary_label = build_label(role="secondary")
        self.summary_label.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setLayout(layout := build_row(None, self.summary_label))
        layout.setContentsMargins(0, 0, PAGE_MARGINS[2], 0)

    def show_state(self, is_expanded: bool, summary: str) -> None:
        self.setChecked(is_expanded)
        self.setText(f"{'▾' if is_expanded else '▸'}  {self.title}")
        self.summary_label.setText(summary)
        self.setAccessibleDescription(summary)


class Accordion(QWidget):
    """Creates each section on first use. A tab with only one section has no heading."""

    section_created = Signal(object)

    def __init__(self, session: SchemaEditSession, section_classes: Mapping[str, type[DataSection]]) -> None:
        super().__init__()
        self._session = session
        self.headers = {
            section_class: SectionHeader(title) for title, section_class in section_classes.items()
        }
        self._sections: dict[type[DataSection], DataSection] = {}
        self.expanded_class: type[DataSection] | None = None
        self._layout = build_column(*self.headers.values())
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.setSpacing(0)
        self.setLayout(self._layout)
        for section_class, header in self.headers.items():
            header.clicked.connect(partial(self._handle_clicked, section_class))

    def list_applicable(self) -> list[type[DataSection]]:
        return [section_class for section_class in self.headers if section_class.is_applicable(self._session)]

    def expand(self, section_class: type[DataSection]) -> DataSection:
        """Return the instance of `section_class`, which the next refresh shows."""
        self.expanded_class = section_class
        if section_class not in self._sections:
            section = self._sections[section_class] = section_class(self._session)
            self._layout.insertWidget(self._layout.indexOf(self.headers[section_class]) + 1, section, 1)
            self.section_created.emit(section)
        return self._sections[section_class]

    def _handle_clicked(self, section_class: type[DataSection]) -> None:
        self.expand(section_class)
        self.refresh()

    def refresh(self) -> None:
        applicable = self.list_applicable()
        expanded_class = self.expanded_class if self.expanded_class in applicable else applicable[0]
        expanded = self.expand(expanded_class)
        for section_class, header in self.headers.items():
            header.setVisible(section_class in applicable and len(self.headers) > 1)
            if section_class in applicable:
                header.show_state(section_class is expanded_class, section_class.summarize(self._session))
        for section in sorted(self._sections.values(), key=lambda section: section is expanded):
            section.setVisible(section is expanded)
        expanded.refresh()

    def clear(self) -> None:
        """Delete the sections, which would otherwise keep the previous data in memory."""
        for section in self._sections.values():
            section.setParent(None)
            section.deleteLater()
        self._sections.clear()
        self.expanded_class = None
