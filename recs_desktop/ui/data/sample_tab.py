"""The editors of the survey design and of the filters that select the homes."""

from typing import cast, get_args

import msgspec
from PySide6.QtWidgets import QComboBox, QWidget

from recs_desktop.core.errors import UserError
from recs_desktop.core.text_formatting import format_count
from recs_desktop.io.levels import encode_categories, get_code_labels
from recs_desktop.preprocessing.selection import COMPARISONS, describe_filter, redact_filters
from recs_desktop.schema.data_schema import DEFAULT_SURVEY_UNIT, DataSchema, Filter, FilterOperator, Noun
from recs_desktop.survey_design.schemes import SCHEME_LABELS
from recs_desktop.survey_design.strata import SINGLETON_POLICY_LABELS
from recs_desktop.ui.data.controls import (
    ColumnComboBox,
    DataSection,
    EditableTable,
    TextField,
    build_form,
    remove_item,
    split_values,
    wrap_fixed_width,
)
from recs_desktop.ui.data.dialogs import ask_for_columns
from recs_desktop.ui.data.edit_session import SchemaEditSession
from recs_desktop.ui.priors.columns import parse_number
from recs_desktop.ui.widgets import ValueComboBox, build_button, build_column, build_label, build_row

SCHEME_OPTIONS = {"": "As the weights show", **{str(key): text for key, text in SCHEME_LABELS.items()}}
REPLICATE_TYPE_OPTIONS = {
    "": "As their values show",
    "weights": "Whole weights",
    "multipliers": "Multipliers of the weight",
}
SUGGESTION_SAMPLE_SIZE = 20_000
"""The number of leading rows that filter values are suggested from."""
MAX_SUGGESTED_VALUES = 100


def _format_column_range(names: tuple[str, ...]) -> str:
    return f"{len(names):,}: {names[0]} to {names[-1]}" if names else "None"


def set_scheme(session: SchemaEditSession, scheme: str) -> None:
    """Set the replicate scheme. Any but "fay" resets Fay's coefficient, whose field is then hidden."""
    session.edit_schema(scheme=scheme, fay=session.schema.fay if scheme == "fay" else DataSchema().fay)


class SampleTab(DataSection):
    def __init__(self, session: SchemaEditSession) -> None:
        super().__init__(session)
        self.id = ColumnComboBox("ID")
        self.weight = ColumnComboBox("Weight")
        self.cells = ColumnComboBox("First cell column"), ColumnComboBox("Second cell column")
        self.survey_unit = TextField("Name of the survey's unit", "singular; plural")
        self.replicates = build_label()
        self.replicates_button = build_button("Choose…", self._choose_replicates)
        self.replicates_button.setAccessibleName("Choose the replicate weights")
        self.scheme = ValueComboBox("Replicate scheme", SCHEME_OPTIONS)
        self.fay = TextField("Fay's coefficient")
        self.replicate_factor = TextField("Variance factor")
        self.replicate_factor.setToolTip("Multiplies the sum of the replicates' squared deviations")
        self.replicates_are = ValueComboBox("What the replicates hold", REPLICATE_TYPE_OPTIONS)
        self.strata = ColumnComboBox("Strata")
        self.clusters = ColumnComboBox("Clusters")
        self.population = ColumnComboBox("Population of each stratum")
        self.population.setToolTip(
            "For the finite-population correction: the stratum's number of clusters (or homes) in the "
            "population, or the fraction of them that was drawn"
        )
        self.lone_cluster = ValueComboBox("A stratum of one cluster", dict(SINGLETON_POLICY_LABELS.items()))
        self.filters = FilterEditor(session)
        self.form = build_form(
            build_label("Homes", "heading"),
            ("They are called", self.survey_unit),
            ("ID", self.id),
            ("Weight", self.weight),
            ("Cells", build_row(*self.cells)),
            build_label("Sampling error", "heading"),
            ("Replicate weights", build_row(self.replicates, None, self.replicates_button)),
            ("Scheme", self.scheme),
            ("Fay's coefficient", self.fay),
            ("Variance factor", self.replicate_factor),
            ("They hold", self.replicates_are),
            ("Strata", self.strata),
            ("Clusters", self.clusters),
            ("Stratum's population", self.population),
            ("Single-cluster strata", self.lone_cluster),
        )
        self.form.setVerticalSpacing(6)
        for combo_box in self.cells:
            combo_box.setToolTip(
                "Cells are the groups of homes, such as regions, that a model may treat apart"
            )
        self.fay.setMaximumWidth(80)
        self.replicate_factor.setMaximumWidth(120)
        self.set_page_layout(build_row(wrap_fixed_width(self.form, 60), self.filters))
        self._connect_signals()

    @staticmethod
    def summarize(session: SchemaEditSession) -> str:
        schema = session.schema
        weight = f"Weighted by {schema.weight}" if schema.weight else "No weight"
        return weight + (f", {format_count(len(schema.filters), 'filter')}" if schema.filters else "")

    def _connect_signals(self) -> None:
        session = self.session
        for field in ("id", "strata", "clusters", "population"):
            getattr(self, field).column_selected.connect(
                lambda name, field=field: session.edit_schema(**{field: name})
            )
        self.survey_unit.entered.connect(lambda text: self.try_edit(lambda: self._set_survey_unit(text)))
        self.weight.column_selected.connect(self._set_weight)
        for combo_box in self.cells:
            combo_box.column_selected.connect(
                lambda: session.edit_schema(cells=tuple(box.value for box in self.cells if box.value))
            )
        self.scheme.activated.connect(lambda: set_scheme(session, self.scheme.value))
        self.replicates_are.activated.connect(
            lambda: session.edit_schema(replicates_are=self.replicates_are.value)
        )
        self.lone_cluster.activated.connect(lambda: session.edit_schema(lone_cluster=self.lone_cluster.value))
        self.fay.entered.connect(
            lambda text: self.try_edit(
                lambda: session.edit_schema(fay=parse_number(text, "Fay's coefficient"))
            )
        )
        self.replicate_factor.entered.connect(
            lambda text: self.try_edit(
                lambda: session.edit_schema(replicate_factor=parse_number(text, "The variance factor"))
            )
        )

    def refresh(self) -> None:
        raw_table = self.session.raw_table
        schema = self.session.schema
        for field in ("id", "weight", "strata", "clusters", "population"):
            getattr(self, field).set_columns(raw_table, getattr(schema, field))
        for combo_box, name in zip(self.cells, (*schema.cells, "", ""), strict=False):
            combo_box.set_columns(raw_table, name)
        self.survey_unit.show_text("; ".join(schema.survey_unit))
        self.replicates.setText(_format_column_range(schema.replicates))
        self.scheme.select_value(schema.scheme)
        self.fay.show_text(f"{schema.fay:g}")
        self.replicate_factor.show_text(f"{schema.replicate_factor:.10g}")
        self.replicates_are.select_value(schema.replicates_are)
        self.lone_cluster.select_value(schema.lone_cluster)
        # Replicate weights already hold the strata and clusters, so a survey has one or the other.
        has_replicates = bool(schema.replicates)
        has_strata = bool(schema.strata or schema.clusters)
        visibility: dict[QWidget, bool] = dict.fromkeys((self.scheme, self.replicates_are), has_replicates)
        visibility |= {self.fay: has_replicates and schema.scheme == "fay", self.lone_cluster: has_strata}
        visibility[self.replicate_factor] = has_replicates and schema.scheme == "other"
        for combo_box in (self.strata, self.clusters, self.population):
            visibility[combo_box] = not has_replicates or bool(combo_box.value)
        for control, is_visible in visibility.items():
            self.form.setRowVisible(control, is_visible)
        self.filters.refresh()

    def _set_survey_unit(self, text: str) -> None:
        nouns = split_values(text) or DEFAULT_SURVEY_UNIT
        try:
            survey_unit = msgspec.convert(nouns, tuple[Noun, Noun])
        except msgspec.ValidationError:
            raise UserError("Give a short name in the singular and the plural, as in: farm; farms") from None
        self.session.edit_schema(survey_unit=survey_unit)

    def _set_weight(self, name: str) -> None:
        self.session.edit_schema(weight=name, replicates=self.session.schema.replicates if name else ())

    def _choose_replicates(self) -> None:
        session = self.session

        def set_replicates(names: tuple[str, ...]) -> None:
            # A pattern such as NWEIGHT* also matches the weight itself.
            replicates = tuple(name for name in names if name != self.weight.value)
            if replicates != session.schema.replicates:
                session.edit_schema(replicates=replicates, scheme="", fay=DataSchema().fay)

        ask_for_columns(
            self, "Replicate weights", session.raw_table, session.schema.replicates, set_replicates
        )


class FilterEditor(QWidget):
    def __init__(self, session: SchemaEditSession) -> None:
        super().__init__()
        self.session = session
        self.column = ColumnComboBox("Column to filter by")
        self.test = ValueComboBox("Test", {test: test for test in get_args(FilterOperator)})
        self.values = QComboBox(editable=True, insertPolicy=QComboBox.InsertPolicy.NoInsert)
        self.values.setAccessibleName("Values to filter by")
        self.values.setLineEdit(
            line_edit := TextField("Values to filter by", "one, or several with ; between")
        )
        self.add_button = build_button("Add", self._add_filter)
        self.remove_button = build_button("Remove", self._remove_selected)
        self.table = EditableTable("Filters", ("Homes are kept where", "Homes dropped", "Weight dropped"))
        input_rows = build_column(
            condition_row := build_row(self.column, self.test),
            value_row := build_row(self.values, self.add_button),
        )
        condition_row.setStretchFactor(self.column, 1)
        value_row.setStretchFactor(self.values, 1)
        hint = build_label(
            "Each filter counts only the homes that passed those above it.", "secondary", wrap=True
        )
        heading = build_label("Keep only the homes where", "heading")
        self.setLayout(
            layout := build_column(
                heading, input_rows, self.table, footer := build_row(hint, self.remove_button)
            )
        )
        footer.setStretchFactor(hint, 1)
        layout.setContentsMargins(12, 0, 0, 0)
        self.column.column_selected.connect(self._suggest_values)
        self.test.activated.connect(self._update_enabled)
        line_edit.returnPressed.connect(self.add_button.click)
        self.table.enable_on_selection(self.remove_button)

    def refresh(self) -> None:
        schema = self.session.schema
        raw_table = self.session.raw_table
        self.column.set_columns(raw_table, raw_table.find_column(self.column.value))
        dropped = {
            exclusion.reason: (f"{exclusion.homes:,}", f"{exclusion.weight:,.0f}")
            for exclusion in reversed(raw_table.history.exclusions)
        }
        rules = zip(
            map(describe_filter, schema.filters),
            redact_filters(schema, self.session.unfiltered_table),
            strict=True,
        )
        self.table.show_rows(
            [
                (rule, *dropped.get(rule, dropped.get(describe_filter(redacted), ("", ""))))
                for rule, redacted in rules
            ]
        )
        self._update_enabled()

    def _update_enabled(self) -> None:
        self.values.setEnabled("blank" not in self.test.value)
        self.add_button.setEnabled(bool(self.column.value))

    def _suggest_values(self, name: str) -> None:
        self.values.clear()
        if name:
            raw_table = self.session.raw_table
            sample = raw_table.get_column(name).iloc[:SUGGESTION_SAMPLE_SIZE].dropna()
            if sample.nunique() <= MAX_SUGGESTED_VALUES:
                self.values.addItems(get_code_labels(raw_table, name, encode_categories(sample)[1]))
        self.values.setEditText("")
        self._update_enabled()

    def _add_filter(self) -> None:
        test = cast(FilterOperator, self.test.value)
        text = self.values.currentText().strip()
        values = () if "blank" in test else (text,) if test in COMPARISONS else split_values(text)
        if (rule := Filter(self.column.value, test, values)) not in self.session.schema.filters:
            self.session.edit_schema(filters=(*self.session.schema.filters, rule))

    def _remove_selected(self) -> None:
        self.session.edit_schema(filters=remove_item(self.session.schema.filters, self.table.currentRow()))
