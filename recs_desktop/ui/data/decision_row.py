"""One row of the Review tab: a decision, the list of its alternatives, and its evidence."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QComboBox, QFrame

from recs_desktop.preprocessing.setup.review.decision import Decision
from recs_desktop.ui.widgets import (
    ValueComboBox,
    build_button,
    build_label,
    build_row,
    format_tooltip,
    set_style_property,
)

TITLE_CHARACTER_COUNT = 24
OPTIONS_CHARACTER_COUNT = 30


class _OptionBox(ValueComboBox):
    def wheelEvent(self, event: QWheelEvent) -> None:
        """Leave the wheel to the list of rows, so that scrolling never changes a decision."""
        event.ignore()


class DecisionRow(QFrame):
    option_selected = Signal(object, str)
    """Emitted with the `Decision` and the selected value."""
    settings_requested = Signal(object)

    def __init__(self, decision: Decision) -> None:
        super().__init__()
        self.decision = decision
        self.setProperty("role", "decision")
        character_width = self.fontMetrics().horizontalAdvance("n")
        self.status_label = build_label(role="heading")
        self.status_label.setFixedWidth(2 * character_width)
        self.title_label = build_label(wrap=True)
        self.title_label.setFixedWidth(TITLE_CHARACTER_COUNT * character_width)
        self.options = _OptionBox(decision.title)
        self.options.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.options.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.value_label = build_label(wrap=True)
        self.value_label.setIndent(4)
        for control in (self.options, self.value_label):
            control.setFixedWidth(OPTIONS_CHARACTER_COUNT * character_width)
        self.evidence_label = build_label(role="secondary", wrap=True)
        self.settings_button = build_button(
            "More", lambda: self.settings_requested.emit(self.decision), "link"
        )
        self.settings_button.setAccessibleDescription(f"Settings of {decision.title}")
        layout = build_row(
            self.status_label,
            self.title_label,
            self.options,
            self.value_label,
            self.evidence_label,
            self.settings_button,
        )
        layout.setStretchFactor(self.evidence_label, 1)
        layout.setContentsMargins(10, 5, 8, 5)
        layout.setSpacing(12)
        self.setLayout(layout)
        self.options.activated.connect(lambda: self.option_selected.emit(self.decision, self.options.value))

    def show_decision(self, decision: Decision, needs_review: bool) -> None:
        self.decision = decision
        self.status_label.setText("?" if needs_review else "✓")
        self.status_label.setAccessibleName("To check" if needs_review else "Settled")
        set_style_property(self.status_label, "role", "heading" if needs_review else "secondary")
        set_style_property(self, "tone", "warning" if needs_review else "")
        # A file's name may have no space to wrap at.
        metrics = self.title_label.fontMetrics()
        width = self.title_label.maximumWidth()
        words = (
            metrics.elidedText(word, Qt.TextElideMode.ElideMiddle, width) for word in decision.title.split()
        )
        self.title_label.setText(" ".join(words))
        self.title_label.setToolTip(format_tooltip(str(decision.location.path) if decision.location else ""))
        set_style_property(self.evidence_label, "role", "" if needs_review else "secondary")
        self.options.set_options(decision.options, decision.value)
        self.options.setVisible(len(decision.options) > 1)
        self.value_label.setText(decision.label)
        self.value_label.setVisible(len(decision.options) == 1)
        self.evidence_label.setText(decision.evidence)
        self.options.setAccessibleDescription(decision.evidence)
