"""The buttons that add Model VI to the displayed run, and that save its assumptions."""

from PySide6.QtWidgets import QPushButton, QWidget

from recs_desktop.models.assumption_calibration.model import ModelVI
from recs_desktop.project.calibrated_assumptions import build_calibrated_specification
from recs_desktop.project.template import write_specification
from recs_desktop.run import Run
from recs_desktop.ui.projects.templates import TEMPLATE_FILE_TYPES
from recs_desktop.ui.widgets import build_button, format_tooltip, prompt_for_save_path
from recs_desktop.ui.workspace import Workspace


def _can_add_model_vi(run: Run | None) -> bool:
    if not run or run.provenance.applied_from or ModelVI.name in run.specification.models:
        return False
    return not all(ModelVI.get_unmet_requirement(fuel.survey) for fuel in run.calibrations.values())


class CalibrateButton(QPushButton):
    """It is shown only while the selected run can take Model VI and lacks it."""

    def __init__(self, workspace: Workspace, parent: QWidget) -> None:
        super().__init__("Calibrate the engineering model", parent)
        self.workspace = workspace
        self.setToolTip(format_tooltip(f"Add Model VI to this run. {ModelVI.summary}."))
        self.clicked.connect(lambda: workspace.add_model(ModelVI.name))
        workspace.displayed_run_changed.connect(self._refresh)
        workspace.tasks.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        self.setVisible(_can_add_model_vi(self.workspace.run))
        self.setEnabled(self.workspace.can_fit)


def build_save_assumptions_button(workspace: Workspace) -> QPushButton:
    def save_assumptions() -> None:
        run = workspace.displayed_run
        title = "Save the calibrated assumptions"
        if run and (
            path := prompt_for_save_path(button, title, "next-assumptions.toml", TEMPLATE_FILE_TYPES)
        ):
            workspace.write_in_background(
                path, lambda _: write_specification(build_calibrated_specification(run), path)
            )

    button = build_button("Save for another survey…", save_assumptions)
    return button
