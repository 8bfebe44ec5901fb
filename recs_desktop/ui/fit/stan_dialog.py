"""A dialog that displays and saves a model's Stan program and data."""

from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QFontDatabase
from PySide6.QtWidgets import QDialog, QPlainTextEdit, QTabWidget, QWidget

from recs_desktop.core.files import write_atomically
from recs_desktop.inference.stan.programs import export_program_and_data
from recs_desktop.models.registry import MODELS
from recs_desktop.ui.screens import resize_within_screen
from recs_desktop.ui.widgets import (
    ValueComboBox,
    build_button,
    build_column,
    build_label,
    build_row,
    prompt_for_save_path,
)
from recs_desktop.ui.workspace import Workspace

MAX_DISPLAYED_CHARACTERS = 20_000
_TABS = (("Program", ".stan"), ("Data", ".json"))


class StanDialog(QDialog):
    def __init__(self, parent: QWidget, workspace: Workspace) -> None:
        super().__init__(parent)
        self.setWindowTitle("Stan program and data")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        resize_within_screen(self, 860, 600)
        self.workspace = workspace
        self.texts = ("", "")
        self.model_combo = ValueComboBox(
            "Model",
            {name: f"Model {name}" for name, model in MODELS.items() if "stan" in model.sampler_names},
        )
        self.tabs = QTabWidget()
        self.views = [QPlainTextEdit(readOnly=True, tabChangesFocus=True) for _ in _TABS]
        for (title, _), view in zip(_TABS, self.views, strict=True):
            view.setAccessibleName(title)
            view.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
            self.tabs.addTab(view, title)
        warning_label = build_label(
            "The data comes from your households' records: keep it as confidential.", "secondary"
        )
        buttons = build_row(
            warning_label,
            None,
            build_button("Save…", self._save_current_tab),
            build_button("Close", self.reject),
        )
        self.setLayout(build_column(build_row(self.model_combo, None), self.tabs, buttons))
        self.model_combo.activated.connect(self._load_program)
        self.finished.connect(lambda: workspace.tasks.cancel("stan program"))
        self._load_program()

    def _load_program(self) -> None:
        if dataset := self.workspace.dataset:
            self._show_texts(("", ""))
            model = MODELS[self.model_combo.value](dataset, self.workspace.priors)
            self.workspace.tasks.start(
                "stan program", lambda progress: export_program_and_data(model), self._show_texts
            )

    def _show_texts(self, texts: tuple[str, str]) -> None:
        self.texts = texts
        for view, text in zip(self.views, texts, strict=True):
            view.setPlainText(
                text[:MAX_DISPLAYED_CHARACTERS]
                + "\n… Save it to see the rest." * (len(text) > MAX_DISPLAYED_CHARACTERS)
            )

    def _save_current_tab(self) -> None:
        title, suffix = _TABS[self.tabs.currentIndex()]
        text = self.texts[self.tabs.currentIndex()]
        if text and (
            path := prompt_for_save_path(
                self, "Save", f"model-{self.model_combo.value}", {suffix: f"Stan {title.lower()}"}
            )
        ):
            self.workspace.write_in_background(path, lambda progress: _write_text(path, text))


def _write_text(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")
