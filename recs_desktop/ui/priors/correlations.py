"""A dialog for editing the correlations between pairs of end uses."""

from PySide6.QtWidgets import QDialog, QDialogButtonBox, QDoubleSpinBox, QListWidget, QWidget

from recs_desktop.core.errors import UserError
from recs_desktop.models.priors import Correlation, build_correlation_matrix
from recs_desktop.schema.data_schema import Fuel
from recs_desktop.ui.widgets import ValueComboBox, build_button, build_column, build_label, build_row


class CorrelationDialog(QDialog):
    def __init__(self, parent: QWidget, title: str, fuel: Fuel, pairs: tuple[Correlation, ...]) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.fuel = fuel
        self.pairs = pairs
        self._labels = dict(zip(fuel.keys, fuel.labels, strict=True))
        self.first_combo = ValueComboBox("First end use", self._labels)
        self.second_combo = ValueComboBox("Second end use", self._labels)
        self.second_combo.setCurrentIndex(min(1, len(self._labels) - 1))
        self.value_box = QDoubleSpinBox(minimum=-0.99, maximum=0.99, singleStep=0.05, value=0.5)
        self.value_box.setAccessibleName("Correlation")
        self.pair_list = QListWidget()
        self.error_label = build_label(role="warning", wrap=True)
        self.pair_list.setAccessibleName(title)
        self.add_button = build_button("Add to the list", self._add_pair)
        buttons = QDialogButtonBox(
            QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel
        )
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        self.setLayout(
            build_column(
                build_label("Pairs that are not listed are uncorrelated.", "secondary"),
                build_row(
                    self.first_combo, build_label("with"), self.second_combo, self.value_box, self.add_button
                ),
                self.pair_list,
                self.error_label,
                build_row(build_button("Remove", self._remove_pair), None, buttons),
            )
        )
        self._set_pairs(pairs)

    def _set_pairs(self, pairs: tuple[Correlation, ...]) -> None:
        self.pairs = pairs
        self.error_label.clear()
        self.pair_list.clear()
        self.pair_list.addItems(
            [f"{self._labels[pair.first]} with {self._labels[pair.second]}: {pair.value:g}" for pair in pairs]
        )

    def _add_pair(self) -> None:
        """Add the entered pair, replacing any earlier correlation of the same two end uses."""
        new_pair = Correlation(self.first_combo.value, self.second_combo.value, self.value_box.value())
        new_keys = {new_pair.first, new_pair.second}
        other_pairs = [pair for pair in self.pairs if {pair.first, pair.second} != new_keys]
        self._set_pairs((*other_pairs, new_pair))

    def _remove_pair(self) -> None:
        self._set_pairs(
            tuple(pair for index, pair in enumerate(self.pairs) if index != self.pair_list.currentRow())
        )

    def accept(self) -> None:
        try:
            build_correlation_matrix(self.pairs, self.fuel)
        except UserError as error:
            self.error_label.setText(str(error))
        else:
            super().accept()
