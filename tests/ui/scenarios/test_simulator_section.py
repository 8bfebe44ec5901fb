from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialogButtonBox

from recs_desktop.schema.data_schema import SimulatorFile
from recs_desktop.ui.data.dialogs import CheckList, Dialog
from recs_desktop.ui.data.end_uses.simulator_tab import SimulatorTab
from tests.simulator_runs import INPUTS, OUTPUTS, simulate_survey, write_runs


def check_columns(user, section, button, names):
    user.click(button)
    dialog = next(dialog for dialog in section.findChildren(Dialog) if dialog.isVisible())
    for name in names:
        (item,) = dialog.findChild(CheckList).list.findItems(name, Qt.MatchFlag.MatchExactly)
        item.setCheckState(Qt.CheckState.Checked)
    user.click(dialog.findChild(QDialogButtonBox).button(QDialogButtonBox.StandardButton.Ok))
    user.wait_until_idle()


def test_a_simulator_is_set_up_and_removed_in_the_window(user, tmp_path):
    homes = simulate_survey(setpoint=22.0).drop(columns=["setpoint", *OUTPUTS])
    homes.rename(columns={"walls": "fabric"}).to_csv(homes_path := tmp_path / "homes.csv", index=False)
    user.import_file(homes_path)
    page = user.open_page("Data")
    section = page.show_tab(SimulatorTab)
    user.set_dialog_path(write_runs(tmp_path))
    user.click(section.file_button)
    user.wait_until_idle()
    check_columns(user, section, section.inputs_button, INPUTS)
    assert [row[-1] for row in section.inputs_table.texts] == ["area", "(none)", "(none)", "has_cooling"]

    section.inputs_table.item(1, 3).setCheckState(Qt.CheckState.Checked)
    user.wait_until(lambda: page.session.schema.simulator.calibrated == ("setpoint",))
    user.wait_until_idle()
    section.inputs_table.setCurrentCell(2, 0)
    section.column.setEditText("fabric")
    user.qtbot.keyClick(section.column, Qt.Key.Key_Enter)
    user.wait_until_idle()
    check_columns(user, section, section.outputs_button, OUTPUTS)
    assert user.workspace.dataset.fuel.labels == ["Heating", "Cooling", "Other"]
    assert all(float(row[1]) > 0.99 for row in section.outputs_table.texts)

    user.click(section.remove_button)
    user.wait_until_idle()
    assert page.session.schema.simulator == SimulatorFile()
    assert not any(end_use.column.startswith("emulated_") for end_use in page.session.fuel.end_uses)
