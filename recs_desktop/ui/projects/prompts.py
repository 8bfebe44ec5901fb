"""Non-blocking question dialogs."""

from collections.abc import Callable, Mapping

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMessageBox, QWidget

Role = QMessageBox.ButtonRole


def show_question(
    parent: QWidget,
    question: str,
    actions_by_label: Mapping[str, Callable[[], object]],
    cancel_label: str = "Cancel",
) -> None:
    """Show `question` with a button for each of `actions_by_label`, and call the action that is clicked.

    The first button is the default, and the others have the destructive role. Escape cancels.
    """
    box = QMessageBox(QMessageBox.Icon.Question, "RECS Desktop", "", parent=parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(question)
    buttons = [
        box.addButton(text, Role.DestructiveRole if index else Role.AcceptRole)
        for index, text in enumerate(actions_by_label)
    ]
    box.setDefaultButton(buttons[0])
    box.setEscapeButton(box.addButton(cancel_label, Role.RejectRole))
    actions_by_button = dict(zip(buttons, actions_by_label.values(), strict=True))

    def handle_finished() -> None:
        action = actions_by_button.get(box.clickedButton())  # type: ignore[call-overload]
        actions_by_button.clear()
        box.deleteLater()
        if action:
            action()

    box.finished.connect(handle_finished)
    box.open()
