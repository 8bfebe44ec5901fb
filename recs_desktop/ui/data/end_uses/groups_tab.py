"""The editors of groups of end uses, and of the official figures that results are compared with."""

from PySide6.QtCore import QLocale
from PySide6.QtWidgets import QLineEdit, QPlainTextEdit

from recs_desktop.core.errors import UserError
from recs_desktop.core.text_formatting import format_count
from recs_desktop.preprocessing.setup.editing import add_pasted_officials
from recs_desktop.schema.data_schema import EndUseGroup, Fuel, OfficialEstimateSpec
from recs_desktop.ui.data.controls import DataSection, EditableTable, remove_item, replace_item
from recs_desktop.ui.data.dialogs import CheckList, Dialog, build_column_options
from recs_desktop.ui.data.edit_session import SchemaEditSession
from recs_desktop.ui.widgets import ValueComboBox, build_button, build_column, build_label, build_row

SCALES = {"1": "", "1e3": "thousand ", "1e6": "million ", "1e9": "billion ", "1e12": "trillion "}
PASTE_HELP = (
    "Paste one row a figure: its name, its total and, if known, its standard error. The name is an end use "
    "or a group, or several joined by +."
)


def _format_members(fuel: Fuel, group: EndUseGroup) -> str:
    labels = dict(zip(fuel.keys, fuel.labels, strict=True))
    return ", ".join(labels.get(key, key) for key in group.end_uses)


def _format_official_source(fuel: Fuel, figure: OfficialEstimateSpec) -> str:
    return " + ".join(figure.columns) or f"{figure.total:,.0f} {fuel.unit}, standard error {figure.se:,.0f}"


class _MemberEditor:
    """The controls of a dialog that select a set of end uses and give it a label."""

    def __init__(self, fuel: Fuel, group: EndUseGroup) -> None:
        self.fuel = fuel
        self.name = QLineEdit(group.label, placeholderText="The end uses' own labels")
        self.name.setAccessibleName("Label")
        self.check_list = CheckList(
            "End uses", dict(zip(fuel.keys, fuel.labels, strict=True)), group.end_uses
        )

    def build_group(self) -> EndUseGroup:
        if not (keys := tuple(sorted(self.check_list.checked_keys, key=self.fuel.keys.index))):
            raise UserError("Tick at least one end use.")
        return EndUseGroup(
            self.name.text().strip() or _format_members(self.fuel, EndUseGroup("", keys)), keys
        )


class GroupsTab(DataSection):
    def __init__(self, session: SchemaEditSession) -> None:
        super().__init__(session)
        self.groups = EditableTable("Groups of end uses", ("Group", "End uses"))
        self.add_button = build_button("Add…", lambda: self._edit_group(len(session.fuel.groups)))
        self.edit_button = build_button("Change…", lambda: self._edit_group(self.groups.currentRow()))
        self.remove_button = build_button("Remove", self._remove_selected)
        self.heading = build_label(role="heading")
        tools = build_row(self.heading, None, self.add_button, self.edit_button, self.remove_button)
        hint = build_label("Results also give each group's total, summed within every draw.", "secondary")
        self.set_page_layout(build_column(tools, self.groups, hint))
        self.groups.cellActivated.connect(lambda row_index, _: self._edit_group(row_index))
        self.groups.enable_on_selection(self.edit_button, self.remove_button)

    def refresh(self) -> None:
        fuel = self.session.fuel
        self.heading.setText(f"{fuel.name}: groups of end uses")
        self.add_button.setEnabled(bool(fuel.end_uses))
        self.groups.show_rows([(group.label, _format_members(fuel, group)) for group in fuel.groups])

    @staticmethod
    def summarize(session: SchemaEditSession) -> str:
        return format_count(len(session.fuel.groups), "group") if session.fuel.groups else "None"

    def _edit_group(self, row_index: int) -> None:
        fuel = self.session.fuel
        members = _MemberEditor(fuel, (*fuel.groups, EndUseGroup("", ()))[row_index])
        Dialog(
            self,
            "Group of end uses",
            build_column(build_row(build_label("Label"), members.name), members.check_list),
            lambda: self.session.edit_fuel(
                groups=replace_item(fuel.groups, row_index, members.build_group())
            ),
        ).open()

    def _remove_selected(self) -> None:
        self.session.edit_fuel(groups=remove_item(self.session.fuel.groups, self.groups.currentRow()))


class OfficialsTab(DataSection):
    def __init__(self, session: SchemaEditSession) -> None:
        super().__init__(session)
        self.figures = EditableTable("Official figures", ("Figure", "From", "End uses that it covers"))
        self.add_button = build_button(
            "Add from columns…", lambda: self._edit_figure(len(session.fuel.officials))
        )
        self.paste_button = build_button("Paste a table…", self._paste_figures)
        self.edit_button = build_button("Change…", lambda: self._edit_figure(self.figures.currentRow()))
        self.remove_button = build_button("Remove", self._remove_selected)
        self.heading = build_label(role="heading")
        buttons = (self.add_button, self.paste_button, self.edit_button, self.remove_button)
        hint = build_label(
            "Results are shown beside these figures. They play no part in the fit.", "secondary"
        )
        self.set_page_layout(build_column(build_row(self.heading, None, *buttons), self.figures, hint))
        self.figures.cellActivated.connect(lambda row_index, _: self._edit_figure(row_index))
        self.figures.enable_on_selection(self.edit_button, self.remove_button)

    def refresh(self) -> None:
        fuel = self.session.fuel
        self.heading.setText(f"{fuel.name}: official figures")
        for button in (self.add_button, self.paste_button):
            button.setEnabled(bool(fuel.end_uses))
        self.figures.show_rows(
            [
                (figure.label, _format_official_source(fuel, figure), _format_members(fuel, figure))
                for figure in fuel.officials
            ]
        )

    @staticmethod
    def summarize(session: SchemaEditSession) -> str:
        return format_count(len(session.fuel.officials), "figure") if session.fuel.officials else "None"

    def _edit_figure(self, row_index: int) -> None:
        fuel = self.session.fuel
        raw_table = self.session.raw_table
        original = (*fuel.officials, OfficialEstimateSpec("", ()))[row_index]
        members = _MemberEditor(fuel, original)
        columns = CheckList(
            "Columns to add up",
            build_column_options(raw_table),
            list(map(raw_table.find_column, original.columns)),
        )

        def save_figure() -> None:
            group = members.build_group()
            if not columns.checked_keys and (original.columns or row_index == len(fuel.officials)):
                raise UserError("Tick at least one column.")
            figure = OfficialEstimateSpec(
                group.label, group.end_uses, columns.checked_keys, original.total, original.se
            )
            self.session.edit_fuel(officials=replace_item(fuel.officials, row_index, figure))

        body = build_column(
            build_row(build_label("Label"), members.name), build_row(members.check_list, columns)
        )
        Dialog(self, "Official figure", body, save_figure, (860, 520)).open()

    def _paste_figures(self) -> None:
        fuel = self.session.fuel
        text = QPlainTextEdit(tabChangesFocus=True, placeholderText=f"{fuel.labels[0]}; 187; 7.4")
        text.setAccessibleName("Pasted table")
        scale = ValueComboBox(
            "Unit of the pasted numbers", {key: prefix + fuel.unit for key, prefix in SCALES.items()}
        )

        def save_figures() -> None:
            decimal_mark = "," if QLocale().decimalPoint() == "," else "."
            self.session.set_fuel(
                add_pasted_officials(fuel, text.toPlainText(), float(scale.value), decimal_mark)
            )

        body = build_column(
            build_label(PASTE_HELP, "secondary", wrap=True),
            text,
            build_row(build_label("The numbers are in"), scale, None),
        )
        Dialog(self, "Paste official figures", body, save_figures).open()

    def _remove_selected(self) -> None:
        self.session.edit_fuel(officials=remove_item(self.session.fuel.officials, self.figures.currentRow()))
