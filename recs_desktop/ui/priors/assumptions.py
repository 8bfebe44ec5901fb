"""The editor of the engineering assumptions' priors, which all fuels share."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLineEdit, QWidget

from recs_desktop.core.errors import UserError
from recs_desktop.models.assumption_calibration.simulator import build_parameter_space
from recs_desktop.schema.parameter_space import ParameterPrior, PriorOverrides, PriorSetting
from recs_desktop.schema.quantities import (
    DisplayUnit,
    format_text,
    get_difference_unit,
    get_display_unit,
    parse_label,
)
from recs_desktop.ui.data.controls import EditableTable, is_search_match
from recs_desktop.ui.priors.columns import parse_number
from recs_desktop.ui.widgets import build_column, build_label
from recs_desktop.ui.workspace import Workspace

HEADINGS = ("Assumption", "Value", "Sd", "From", "To", "Unit")
SETTING_BY_COLUMN: dict[int, PriorSetting] = {2: "sd", 3: "low", 4: "high"}
HELP = (
    "Model VI and the scenarios use these priors for every fuel. An sd of 0 fixes an assumption, and an "
    "empty cell restores its default. The values are set under Data."
)


class AssumptionPriorEditor(QWidget):
    edited = Signal(object)
    """Emitted with the new `Specification.assumption_priors`."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.search = QLineEdit(placeholderText="Search the assumptions", clearButtonEnabled=True)
        self.search.setAccessibleName("Search the assumptions")
        self.table = EditableTable("Priors of the assumptions", HEADINGS, SETTING_BY_COLUMN)
        self.visible_priors: list[ParameterPrior] = []
        self.help_label = build_label(HELP, "secondary", wrap=True)
        self.setLayout(layout := build_column(self.search, self.table, self.help_label))
        layout.setContentsMargins(0, 0, 0, 0)
        self.search.textChanged.connect(self.refresh)
        self.table.edited.connect(self._edit_prior)

    def _list_priors(self, overrides: PriorOverrides) -> tuple[ParameterPrior, ...]:
        dataset = self.workspace.dataset
        raw_table = dataset.raw_table if dataset else None
        return build_parameter_space(self.workspace.specification.layout, overrides, raw_table).priors

    def refresh(self) -> None:
        overrides = self.workspace.specification.assumption_priors
        try:
            priors = self._list_priors(overrides)
            self.help_label.setText(HELP)
        except UserError as error:
            # A value that was changed under Data can invalidate a prior.
            priors = self._list_priors({})
            self.help_label.setText(f"{error} The defaults are shown until that is corrected.")
        pattern = self.search.text().strip()
        self.visible_priors = [
            prior for prior in priors if is_search_match(self._format_label(prior), pattern)
        ]
        self.table.show_rows([self._format_row(prior, overrides) for prior in self.visible_priors])

    def _format_label(self, prior: ParameterPrior) -> str:
        return format_text(parse_label(prior.label), self.workspace.specification.layout.unit_system)

    def _get_unit(self, prior: ParameterPrior, setting: PriorSetting) -> DisplayUnit:
        unit = get_difference_unit(prior.unit) if setting == "sd" else prior.unit
        return get_display_unit(unit, self.workspace.specification.layout.unit_system)

    def _format_row(self, prior: ParameterPrior, overrides: PriorOverrides) -> tuple[str, ...]:
        unit = self._get_unit(prior, "low")
        numbers = [unit.convert(prior.default)]
        numbers += (
            self._get_unit(prior, setting).convert(getattr(prior, setting))
            for setting in SETTING_BY_COLUMN.values()
        )
        return (
            self._format_label(prior) + "  (changed)" * (prior.key in overrides),
            *(f"{float(f'{number:.5g}'):g}" for number in numbers),
            unit.symbol,
        )

    def _edit_prior(self, row: int, column: int, text: str) -> None:
        specification = self.workspace.specification
        prior = self.visible_priors[row]
        setting = SETTING_BY_COLUMN[column]
        overrides = dict(specification.assumption_priors)
        settings = {name: value for name, value in overrides.pop(prior.key, {}).items() if name != setting}
        try:
            if text:
                number = parse_number(text, self._format_label(prior))
                settings[setting] = self._get_unit(prior, setting).revert(number)
            overrides |= {prior.key: settings} if settings else {}
            self._list_priors({prior.key: settings})
        except UserError as error:
            self.workspace.failed.emit(str(error))
        else:
            self.edited.emit(overrides)
        self.refresh()
