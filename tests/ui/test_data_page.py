import numpy as np
import pandas as pd
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QComboBox,
    QHeaderView,
    QLineEdit,
    QPlainTextEdit,
    QWidget,
)

from recs_desktop.models.priors import BETA_MEAN, Priors
from recs_desktop.project.file.archive import open_project, save_project
from recs_desktop.schema.data_schema import EndUseGroup
from recs_desktop.ui.data.checks_tab import ChecksTab
from recs_desktop.ui.data.controls import ColumnComboBox, EditableTable
from recs_desktop.ui.data.derived_tab import NEW_VALUE_COLUMN, DerivedTab
from recs_desktop.ui.data.end_uses.assumptions_tab import AssumptionsTab
from recs_desktop.ui.data.end_uses.estimates_editor import LABEL_COLUMN, RESIDUAL_COLUMN
from recs_desktop.ui.data.end_uses.fuel_tab import FuelTab
from recs_desktop.ui.data.end_uses.groups_tab import GroupsTab, OfficialsTab
from recs_desktop.ui.data.end_uses.meters_tab import MetersTab
from recs_desktop.ui.data.files_tab import EXCLUDE_UNMATCHED_COLUMN, FilesTab
from recs_desktop.ui.data.missing_tab import AMOUNT_COLUMN, CODE_COLUMN, MissingTab
from recs_desktop.ui.data.page import TABS
from recs_desktop.ui.data.preview_tab import PreviewTab
from recs_desktop.ui.data.review_tab import ReviewTab
from recs_desktop.ui.data.sample_tab import SampleTab
from recs_desktop.ui.widgets import ValueComboBox
from tests.ui.analyst import Analyst

Key = Qt.Key


@pytest.fixture
def homes():
    rng = np.random.default_rng(5)
    return pd.DataFrame(
        {
            "DOEID": np.arange(1, 61),
            "TYPEHUQ": np.resize([1, 2, 2], 60),
            "NWEIGHT": rng.uniform(500, 900, 60).round(2),
            "y": rng.uniform(4_000, 12_000, 60).round(),
            **{f"x{number}": rng.uniform(10, 5_000, 60).round(1) for number in (1, 2, 3)},
            "official_x2": rng.uniform(10, 5_000, 60).round(1),
        }
    )


@pytest.fixture
def analyst(user, tmp_path):
    return Analyst(user, tmp_path)


def test_a_generic_file_opens_on_the_review_and_has_its_checks(analyst, homes):
    analyst.open_file(homes)
    assert analyst.page.tabs.currentIndex() == 0
    assert not analyst.page.banner.isVisible()
    checks = analyst.page.show_tab(ChecksTab)
    share = homes.NWEIGHT @ (homes.x1 + homes.x2 + homes.x3) / (homes.NWEIGHT @ homes.y)
    assert checks.summary_cards["weighted_homes"][0].text() == f"{homes.NWEIGHT.sum():,.0f}"
    assert checks.summary_cards["estimate_share"][0].text() == f"{share:.1%}"
    assert checks.cell_panel.table.data.homes.tolist() == [20, 40]


def test_a_file_with_other_names_opens_for_assignment(analyst, homes):
    names = {
        "y": "Q12",
        "NWEIGHT": "w",
        "TYPEHUQ": "kind",
        "x1": "e_heat",
        "x2": "e_cool",
        "x3": "e_other",
    }
    analyst.open_file(homes.rename(columns=names).assign(w1=homes.NWEIGHT * 1.5, w2=homes.NWEIGHT / 2))
    assert analyst.workspace.dataset is None
    assert "No bills were found" in analyst.page.banner.label.text()
    fuel_tab = analyst.page.show_tab(FuelTab)
    analyst.type_text(fuel_tab.bill, "q12")
    analyst.check_items(fuel_tab.estimates.columns_button, "e_*")
    sample = analyst.page.show_tab(SampleTab)
    analyst.type_text(sample.weight, "w")
    analyst.check_items(sample.replicates_button, "w?")
    analyst.user.select_option(sample.scheme, "jackknife")
    assert "contradict the scheme “Jackknife”" in analyst.page.banner.label.text()
    analyst.user.select_option(sample.scheme, "other")
    analyst.type_text(sample.replicate_factor, "0.5")
    analyst.type_text(sample.cells[0], "kind")
    analyst.page.show_tab(FuelTab)
    analyst.type_text(fuel_tab.unit, "therms")
    analyst.type_in_cell(fuel_tab.estimates.table, 0, LABEL_COLUMN, "<b>x</b>")
    analyst.toggle_cell(fuel_tab.estimates.table, 1, RESIDUAL_COLUMN)

    dataset = analyst.workspace.dataset
    np.testing.assert_array_equal(dataset.estimates[:, :3], homes[["x1", "x2", "x3"]])
    np.testing.assert_array_equal(dataset.design.weights, homes.NWEIGHT)
    assert (dataset.design.variance_factor, dataset.cells.codes) == (1 / 2, ("1", "2"))
    assert (dataset.fuel.labels[0], dataset.fuel.unknown, dataset.fuel.btu_per_unit) == (
        "<b>x</b>",
        "x2",
        1e5,
    )
    assert not dataset.fuel.unit_assumed
    assert not analyst.page.banner.isVisible()


def test_an_invalid_file_leaves_the_workspace_unchanged_and_can_be_corrected(analyst, homes):
    analyst.open_file(homes)
    before = analyst.workspace.data
    homes.loc[[7, 41], "y"] = -9
    analyst.open_file(homes, "coded.csv")
    (message,) = analyst.user.close_message_boxes()
    assert message.startswith("coded.csv, row 9, column y: the bill is negative")
    assert analyst.workspace.data is before
    assert "a fit still uses homes.csv" in analyst.page.banner.label.text()

    issue_view = analyst.page.show_tab(ChecksTab).issue_panel.table_view
    issue_view.setCurrentIndex(issue_view.model().index(1, 0))
    analyst.qtbot.keyClick(issue_view, Key.Key_Return)
    cell = analyst.page.findChild(PreviewTab).table_view.currentIndex()
    assert (cell.row(), cell.data()) == (41, "-9")

    analyst.type_text(analyst.page.show_tab(MissingTab).codes, "-8, -9")
    assert np.isnan(analyst.workspace.dataset.annual_bills).nonzero()[0].tolist() == [7, 41]


def test_an_invalid_edit_can_be_discarded(analyst, homes):
    analyst.open_file(homes)
    before = analyst.workspace.data
    fuel_tab = analyst.page.show_tab(FuelTab)
    analyst.type_text(fuel_tab.bill, "x1")
    assert "x1 has two roles" in analyst.page.banner.label.text()
    assert analyst.workspace.data is before
    analyst.click(analyst.page.discard_button)
    assert fuel_tab.bill.currentText() == "y"
    assert not analyst.page.banner.isVisible()


def test_a_filter_shows_what_it_drops(analyst, homes):
    analyst.open_file(homes)
    tab = analyst.page.show_tab(SampleTab).filters
    analyst.type_text(tab.column, "TYPEHUQ")
    analyst.type_text(tab.values, "Mobile home")
    dropped = homes.NWEIGHT[homes.TYPEHUQ == 2].sum()
    assert [tab.table.item(0, index).text() for index in (1, 2)] == ["40", f"{dropped:,.0f}"]
    assert len(analyst.workspace.dataset.annual_bills) == 20
    tab.table.setCurrentCell(0, 0)
    analyst.click(tab.remove_button)
    assert len(analyst.workspace.dataset.annual_bills) == 60


def test_joining_the_bills_and_the_replicates_completes_a_file(analyst, homes):
    analyst.open_file(homes.drop(columns="y"))
    tab = analyst.page.show_tab(FilesTab)
    dialog = analyst.join_file(homes[["y", "DOEID"]][3:].rename(columns={"DOEID": "home"}))
    assert [dialog.right_id.itemText(index) for index in (1, 2)] == ["y", "home"]
    assert (dialog.left_id.value, dialog.right_id.value) == ("DOEID", "home")
    analyst.confirm()
    assert [tab.joins.item(0, index).text() for index in (2, 3, 4)] == ["57", "3", "0"]
    analyst.toggle_cell(tab.joins, 0, EXCLUDE_UNMATCHED_COLUMN)
    np.testing.assert_array_equal(analyst.workspace.dataset.annual_bills, homes.y[3:])

    analyst.join_file(
        homes[["DOEID"]].assign(BRRWT1=homes.NWEIGHT / 2, BRRWT2=homes.NWEIGHT * 1.5), "weights.csv"
    )
    analyst.confirm()
    assert len(analyst.workspace.dataset.design.replicates) == 2
    tab.joins.setCurrentCell(1, 0)
    analyst.click(tab.remove_button)
    assert (len(analyst.workspace.dataset.annual_bills), analyst.workspace.dataset.design.replicates) == (
        57,
        (),
    )


def test_another_sheet(analyst, homes, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as writer:
        homes.to_excel(writer, sheet_name="All", index=False)
        homes[:30].drop(columns="x3").to_excel(writer, sheet_name="Some", index=False)
    analyst.open_file(path)
    analyst.user.select_option(analyst.page.show_tab(FilesTab).sheet, "Some")
    assert analyst.workspace.dataset.estimates.shape == (30, 2)
    assert analyst.workspace.specification.layout.reading.sheet == "Some"


def test_groups_and_official_figures_follow_their_columns(analyst, homes):
    analyst.open_file(homes)
    analyst.check_items(analyst.page.show_tab(GroupsTab).add_button, "x[12]*")
    officials = analyst.page.show_tab(OfficialsTab)
    analyst.click(officials.paste_button)
    text = analyst.dialog.findChild(QPlainTextEdit)
    text.setPlainText("Sauna\t3")
    analyst.confirm()
    assert "“Sauna” is not an end use" in analyst.dialog.error_label.text()
    text.setPlainText("End use\tTotal\tSE\nx1 + X3\t1.204,5\t7,5\n")
    analyst.user.select_option(analyst.dialog.findChild(ValueComboBox), "1e3")
    analyst.confirm()
    pasted = analyst.workspace.dataset.officials[-1]
    assert (pasted.end_uses, pasted.total, pasted.se) == ((0, 2), 1_204_500, 7_500)
    analyst.check_items(officials.add_button, "x3", "official")
    np.testing.assert_array_equal(analyst.workspace.dataset.officials[-1].values, homes.official_x2)

    analyst.check_items(analyst.page.show_tab(FuelTab).estimates.columns_button, "x1", should_clear=True)
    dataset = analyst.workspace.dataset
    assert dataset.fuel.groups == (EndUseGroup("x1, x2", ("x2",)),)
    assert [(official.label, official.end_uses) for official in dataset.officials] == [
        ("x2", (0,)),
        ("x3", (1,)),
    ]


def test_a_second_fuel_and_a_new_name_keep_the_priors(analyst, homes):
    analyst.open_file(homes.assign(gas=homes.y[::-1].to_numpy() / 9, g1=homes.x1 / 7, g2=30))
    priors = Priors({"x1": {BETA_MEAN.key: 2.0}})
    analyst.workspace.update_specification(priors={"Electricity": priors})
    fuel_tab = analyst.page.show_tab(FuelTab)
    analyst.type_text(fuel_tab.name, "Power")
    analyst.click(fuel_tab.add_button)
    analyst.type_text(fuel_tab.name, "Gas")
    assert len(analyst.workspace.data.datasets) == 1
    analyst.type_text(fuel_tab.bill, "gas")
    analyst.check_items(fuel_tab.estimates.columns_button, "g?")
    assert analyst.workspace.dataset.fuel.labels == ["g1", "g2", "Unknown"]
    assert [dataset.fuel.name for dataset in analyst.workspace.data.datasets] == ["Power", "Gas"]
    assert analyst.workspace.dataset.fuel.name == "Gas"
    assert analyst.workspace.specification.priors == {"Power": priors}


def test_an_assumption_changes_the_built_in_estimates(analyst, shared):
    analyst.open_file(shared / "data" / "recs2015_mountain.csv.gz")
    before = analyst.workspace.dataset
    tab = analyst.page.show_tab(AssumptionsTab)
    analyst.qtbot.keyClicks(tab.search, "ceiling u-factor")
    analyst.type_in_cell(tab.table, 2, 1, "-4")
    assert "must be from" in analyst.user.close_message_boxes()[0]
    assert analyst.workspace.dataset is before
    analyst.type_in_cell(tab.table, 2, 1, str(tab.visible_assumptions[2].high))
    assert analyst.workspace.dataset.estimates[:, 0].sum() > before.estimates[:, 0].sum()
    analyst.click(tab.reset_button)
    assert analyst.workspace.dataset.fingerprint == before.fingerprint


def test_every_section_fits_the_window_and_names_its_controls(analyst, shared):
    analyst.open_file(shared / "data" / "recs2015_mountain.csv.gz")
    for section_class in (section_class for sections in TABS.values() for section_class in sections.values()):
        section = analyst.page.show_tab(section_class)
        analyst.qtbot.waitUntil(lambda: analyst.page.minimumSizeHint().width() <= 1100)
        for control in section.findChildren(QWidget):
            is_subwidget = isinstance(control.parent(), QComboBox | QLineEdit | QAbstractItemView)
            if control.isVisible() and not is_subwidget and not isinstance(control, QHeaderView):
                if isinstance(control, QAbstractButton):
                    assert control.text()
                elif isinstance(control, QComboBox | QLineEdit | QAbstractItemView):
                    assert control.accessibleName()


def test_the_assumptions_come_with_a_public_file_whatever_was_open(analyst, homes, shared):
    tab_index = list(TABS).index("Estimates")
    analyst.open_file(homes)
    assert not analyst.page.tabs.isTabVisible(tab_index)
    analyst.open_file(shared / "data" / "recs2015_mountain.csv.gz")
    assert analyst.page.tabs.isTabVisible(tab_index)
    assert analyst.page.show_tab(AssumptionsTab).isVisible()


@pytest.mark.parametrize(
    ("action", "bill"), [("rescale", "as it was"), ("missing", np.nan), ("confirm", "as given")]
)
def test_a_suspected_error_is_resolved_on_the_page_and_can_be_undone(analyst, homes, action, bill):
    with_error = homes.assign(y=homes.y.mask(homes.index == 7, homes.y * 1000))
    analyst.open_file(with_error)
    assert analyst.workspace.dataset is None
    review = analyst.page.findChild(ReviewTab)
    (card,) = review.error_list.cards
    assert card.suspected_error.row == 9
    analyst.click(card.buttons[action])
    expected = {"as it was": homes.y[7], "as given": with_error.y[7]}.get(bill, bill)
    np.testing.assert_allclose(analyst.workspace.dataset.annual_bills[7], expected)
    assert analyst.workspace.specification.layout.corrections[0].rows == (9,)
    checks = analyst.page.show_tab(ChecksTab)
    assert "row 9" in checks.warning_banner.label.text()
    analyst.check_items(checks.corrections_button, "", should_clear=True)
    analyst.click(analyst.page.quick_fix_buttons["Show"])
    assert review.error_list.cards[0].isVisible()


def test_the_encoding_is_asked_for_where_it_is_needed(analyst, homes, tmp_path):
    def write_csv(frame, name):
        frame.to_csv(tmp_path / name, index=False, encoding="cp932")
        return tmp_path / name

    analyst.open_file(write_csv(homes.assign(town="東京、"), "tokyo.csv"))
    analyst.user.select_option(analyst.dialog.findChild(ValueComboBox), "cp932")
    analyst.confirm()
    assert analyst.workspace.dataset.raw_table.frame.town.iloc[0] == "東京、"

    dialog = analyst.join_file(write_csv(homes[["DOEID"]].assign(ward="港区、"), "wards.csv"))
    assert "encoding" in dialog.error_label.text()
    analyst.user.select_option(dialog.encoding, "cp932")
    analyst.confirm()
    assert analyst.workspace.dataset.raw_table.frame.ward.iloc[0] == "港区、"


def test_importing_again_keeps_the_roles_and_joins(analyst, homes, tmp_path):
    custom_homes = homes.drop(columns="y").rename(columns={"NWEIGHT": "w"}).assign(area=np.arange(60) * 7.5)
    analyst.open_file(custom_homes)
    analyst.join_file(homes[["DOEID", "y"]].rename(columns={"y": "billed"}))
    analyst.confirm()
    fuel_tab = analyst.page.show_tab(FuelTab)
    analyst.type_text(fuel_tab.bill, "billed")
    analyst.check_items(fuel_tab.estimates.columns_button, "x?")
    analyst.type_text(analyst.page.show_tab(SampleTab).weight, "w")
    schema = analyst.workspace.data.layout

    save_project(analyst.workspace.project, tmp_path / "study.recs")
    analyst.workspace.restore_project(open_project(tmp_path / "study.recs"))
    assert "area" not in analyst.workspace.data.source.frame
    analyst.click(analyst.page.show_tab(FilesTab).reload_button)
    assert "area" in analyst.workspace.dataset.raw_table.frame
    assert analyst.workspace.data.layout == schema

    analyst.open_file(custom_homes[:40], "next year.csv")
    assert (analyst.workspace.data.layout, len(analyst.workspace.dataset.home_statuses)) == (schema, 40)
    assert "is joined to bills.csv" in analyst.page.banner.label.text()
    analyst.open_file(homes, "plain.csv")
    assert (analyst.workspace.data.layout.joins, analyst.workspace.dataset.fuel.bill) == ((), "y")


def test_importing_again_finds_a_new_generic_column(analyst, homes):
    analyst.open_file(homes)
    analyst.type_text(analyst.page.show_tab(MissingTab).codes, "-9")
    analyst.open_file(homes.assign(x4=homes.x1[::-1].to_numpy() / 9))
    assert (analyst.workspace.dataset.fuel.keys[-1], analyst.workspace.data.layout.missing) == ("x4", ("-9",))


def test_derived_columns_are_previewed_and_can_take_a_role(analyst, homes):
    analyst.open_file(homes)
    tab = analyst.page.show_tab(DerivedTab)

    def open_dialog(name, definition_type):
        analyst.click(tab.add_button)
        analyst.dialog.name.setText(name)
        analyst.user.select_option(analyst.dialog.definition_type, definition_type)
        return analyst.dialog

    dialog = open_dialog("both", "formula")
    dialog.formula.setText("x1 + nothing")
    analyst.user.wait_until(lambda: "no column nothing" in dialog.summary.text())
    dialog.formula.setText("x1 + x2")
    analyst.user.wait_until(dialog.preview.rowCount)
    assert dialog.preview.texts[0][-1] == f"{homes.x1[0] + homes.x2[0]:,.6g}"
    analyst.confirm()

    dialog = open_dialog("size", "bands")
    dialog.column.setCurrentText("both")
    dialog.column.activated.emit(0)
    dialog.cut_points.setText("5000")
    analyst.confirm()

    dialog = open_dialog("kind", "recode")
    dialog.column.setCurrentText("TYPEHUQ")
    dialog.column.activated.emit(0)
    dialog.recodes.item(0, NEW_VALUE_COLUMN).setText("Trailer")
    analyst.confirm()
    assert (analyst.workspace.dataset.raw_table.frame.kind == "Trailer").sum() == 20

    analyst.type_text(analyst.page.show_tab(SampleTab).cells[0], "size")
    cells = analyst.workspace.dataset.cells
    assert cells.labels == ("Under 5000", "5000 or more")
    np.testing.assert_array_equal(cells.index, homes.x1 + homes.x2 >= 5000)


def test_a_stratum_of_one_cluster_gets_a_choice(analyst, homes):
    analyst.open_file(homes.assign(area=[1, 1, *[2] * 58], block=[0, 0, *range(1, 59)], blocks=200))
    sample = analyst.page.show_tab(SampleTab)
    for combo_box, name in (
        (sample.strata, "area"),
        (sample.population, "blocks"),
        (sample.clusters, "block"),
    ):
        analyst.type_text(combo_box, name)
    analyst.click(analyst.page.quick_fix_buttons["Choose…"])
    analyst.user.select_option(analyst.dialog.findChild(ValueComboBox), "certainty")
    analyst.confirm()
    schema = analyst.workspace.data.layout
    assert (schema.clusters, schema.population, schema.lone_cluster) == ("block", "blocks", "certainty")
    assert sample.lone_cluster.isVisible()


def test_the_surveys_unit_is_named(analyst, homes):
    analyst.open_file(homes)
    field = analyst.page.show_tab(SampleTab).survey_unit
    analyst.type_text(field, "farm")
    assert "singular and the plural" in analyst.user.close_message_boxes()[0]
    analyst.type_text(field, "farm; farms")
    assert analyst.workspace.data.layout.survey_unit == ("farm", "farms")
    assert analyst.page.show_tab(ReviewTab).title_label.text().startswith("60 farms")


def test_a_top_code_is_given_an_amount(analyst, homes):
    analyst.open_file(homes.assign(floors=[995, *[2] * 59]))
    analyst.click(analyst.page.show_tab(MissingTab).add_button)
    combo_box = analyst.dialog.findChild(ColumnComboBox)
    table = analyst.dialog.findChild(EditableTable)
    combo_box.setCurrentText("floors")
    combo_box.activated.emit(0)
    table.item(0, CODE_COLUMN).setText("995")
    table.item(0, AMOUNT_COLUMN).setText("30")
    analyst.confirm()
    assert analyst.workspace.dataset.raw_table.frame.floors.max() == 30


def test_a_column_of_meter_readings(analyst, homes):
    analyst.open_file(homes.assign(logged=(homes.y / 5).where(homes.index < 12)))
    tab = analyst.page.show_tab(MetersTab)
    tab.table.setCurrentCell(1, 0)
    analyst.type_text(tab.column, "logged")
    assert [end_use.metered for end_use in analyst.workspace.dataset.fuel.end_uses] == ["", "logged", ""]
    assert tab.table.texts[1] == ["x2", "logged", "12"]
