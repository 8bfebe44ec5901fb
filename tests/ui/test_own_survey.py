"""The steps of docs/own-survey.md, from a utility's workbook and billing file to the appliance table."""

import numpy as np
import pytest

from recs_desktop.ui.data.end_uses.estimates_editor import AMOUNT_COLUMN
from recs_desktop.ui.data.end_uses.fuel_tab import FuelTab
from recs_desktop.ui.data.end_uses.questions_tab import QuestionsTab
from recs_desktop.ui.data.end_uses.response_codes import MEANING_COLUMN
from tests.ui.analyst import Analyst
from tests.utility_survey import simulate_utility


@pytest.fixture(scope="module")
def utility():
    return simulate_utility(seed=1)


@pytest.fixture
def analyst(user, tmp_path, utility):
    analyst = Analyst(user, tmp_path)
    user.drop_files(*utility.write_files(tmp_path))
    return analyst


def select_estimate_source(analyst, estimate_source):
    estimates = analyst.page.show_tab(FuelTab).estimates
    analyst.user.select_option(estimates.estimate_source, estimate_source)
    analyst.wait()
    return estimates


@pytest.mark.parametrize("estimate_source", ["ownership", "engineering"])
def test_from_import_to_the_appliance_table(analyst, utility, estimate_source):
    select_estimate_source(analyst, estimate_source)
    dataset = analyst.workspace.dataset
    homes = utility.joined
    assert (len(dataset.fitted_homes), (homes["PV kW"] > 0).sum()) == (900, 45)
    np.testing.assert_allclose(dataset.annual_bills, homes["Annual kWh"] + 1400 * homes["PV kW"])
    assert dataset.design.degrees_of_freedom == 900 - 3

    analyst.click(analyst.user.window.top_bar.fit_button)
    table = analyst.user.show_result("appliances").panel.table.data
    table = table[table["method"] == table["method"].iloc[0]].set_index("label")
    owner_count = homes["Expansion"] @ homes["Elec water heater"]
    assert table.loc["Water heating", ["owners", "saturation"]].tolist() == pytest.approx(
        [owner_count, owner_count / 30_000]
    )
    truth = utility.compute_true_uec(estimate_source)
    errors = [
        (table["per_owner"][label] - kwh) / table["per_owner_se"][label] for label, kwh in truth.items()
    ]
    assert np.median(np.abs(errors)) < 1.5
    assert table["per_owner"]["Water heating"] == pytest.approx(truth["Water heating"], rel=0.3)

    net = analyst.user.show_result("solar").panel.table.data["estimate"][2]
    assert net == pytest.approx(homes["Expansion"] @ homes["Annual kWh"])


def test_ownership_columns_are_selected_and_their_uses_edited(analyst, utility):
    estimates = select_estimate_source(analyst, "ownership")
    homes = utility.joined

    def get_estimates(label):
        dataset = analyst.workspace.dataset
        return dataset.estimates[:, dataset.fuel.labels.index(label)]

    analyst.check_items(estimates.columns_button, "Pool", should_clear=True)
    assert "Pool pumps" not in analyst.workspace.dataset.fuel.labels
    analyst.check_items(estimates.columns_button, "Pool")
    pool_index = analyst.workspace.dataset.fuel.labels.index("Pool pumps")
    analyst.type_in_cell(estimates.table, pool_index, AMOUNT_COLUMN, "1234")
    np.testing.assert_array_equal(get_estimates("Pool pumps"), 1234 * (homes["Pool"] == "Y"))

    analyst.click(estimates.add_button)
    dialog = analyst.dialog
    dialog.name.setText("Lifts")
    dialog.amount.setText("200")
    dialog.ownership_column.setCurrentText("Dwelling type")
    dialog.ownership_column.activated.emit(0)
    for row_index, (answer, _) in enumerate(dialog.response_codes.texts):
        dialog.response_codes.item(row_index, MEANING_COLUMN).setText(str(int(answer == "Apartment")))
    analyst.confirm()
    np.testing.assert_array_equal(get_estimates("Lifts"), 200 * (homes["Dwelling type"] == "Apartment"))
    assert analyst.workspace.dataset.fuel.labels[analyst.workspace.dataset.fuel.unknown_index] == "Unknown"

    select_estimate_source(analyst, "engineering")
    select_estimate_source(analyst, "ownership")
    assert get_estimates("Lifts").any()


def test_a_question_is_given_another_meaning(analyst):
    select_estimate_source(analyst, "engineering")
    tab = analyst.page.show_tab(QuestionsTab)
    before = analyst.workspace.dataset.estimates[:, 0]
    tab.table.setCurrentCell(tab.names.index("heating_fuel"), 0)
    assert tab.column.value == "Main heat"
    row_index = [answer for answer, _ in tab.response_codes.texts].index("Wood stove")
    analyst.user.select_option(tab.response_codes.cellWidget(row_index, MEANING_COLUMN), "electric")
    stoves = analyst.workspace.dataset.raw_table.frame["Main heat"] == "Wood stove"
    assert not before[stoves].any()
    assert analyst.workspace.dataset.estimates[stoves, 0].all()
