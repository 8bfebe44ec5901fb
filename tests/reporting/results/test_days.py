"""The results by day, against the reads summed directly with pandas, and their disclosure control."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from recs_desktop.export.report.contents import build_report
from recs_desktop.export.report.elements import ReportFigure, ReportTable
from recs_desktop.models.seasonal.model import ModelV
from recs_desktop.reporting.disclosure.release import iter_released_tables
from recs_desktop.reporting.registry import TABLE_REGISTRY, is_table_available
from recs_desktop.reporting.results.table_spec import TableContext
from tests.export.selections import select_all_sections
from tests.models.seasonal.surveys import build_frames, fit_model_v, load_frames, merge_minor_end_uses
from tests.studies import build_result_table

HOME_COUNT = 24
DAY_KEYS = ["daily", "daily_chart", "extreme_days"]


def build_read_frames():
    homes, reads, weather = build_frames(HOME_COUNT, has_daily_reads=True, missing_share=0.0)
    return homes, reads.drop(columns="cost"), weather


def sum_by_month(reads):
    months = reads.groupby(["DOEID", reads["start"].str[:7]], as_index=False)
    return months.agg(start=("start", "first"), end=("end", "last"), amount=("amount", "sum"))[list(reads)]


def fit_frames(homes, bills, weather):
    data = load_frames(homes, bills, weather)
    return fit_model_v(replace(data, datasets=(merge_minor_end_uses(data.datasets[0]),)))


def sum_weighted_reads(homes, reads):
    """Return the totals by date in rows, and by the full weight and each replicate in columns."""
    return reads.pivot(index="start", columns="DOEID", values="amount") @ homes.set_index("DOEID").filter(
        regex="NWEIGHT|BRRWT"
    )


def get_totals(run):
    return build_result_table(run, "daily").data.query("label == 'All end uses'").set_index("date")


@pytest.fixture(scope="module")
def read_run():
    return fit_frames(*build_read_frames())


@pytest.fixture(scope="module")
def billed_run():
    homes, reads, weather = build_read_frames()
    return fit_frames(homes, sum_by_month(reads), weather)


@pytest.mark.parametrize("run_name", ["read_run", "billed_run"])
def test_the_days_add_up_to_the_months_and_the_end_uses_to_the_day(run_name, request):
    run = request.getfixturevalue(run_name)
    days = build_result_table(run, "daily").data.query("label != 'All end uses'")
    months = build_result_table(run, "monthly").data.set_index(["end_use", "month"])["estimate"]
    by_month = days.groupby(["end_use", pd.to_datetime(days["date"]).dt.month])["estimate"].sum()
    np.testing.assert_allclose(by_month[months.index], months, rtol=1e-9)
    national = build_result_table(run, "national").data.query("method == 'V'").set_index("end_use")
    np.testing.assert_allclose(
        days.groupby("end_use")["estimate"].sum()[national.index], national["estimate"]
    )
    np.testing.assert_allclose(days.groupby("date")["estimate"].sum(), get_totals(run)["estimate"])
    assert days.eval("0 <= lower_95 <= estimate <= upper_95").all()


def test_a_read_day_has_the_weighted_reads_and_only_their_sampling_error(read_run):
    expected = sum_weighted_reads(*build_read_frames()[:2])
    actual = get_totals(read_run)
    np.testing.assert_allclose(actual["estimate"], expected["NWEIGHT"], rtol=1e-5)
    deviations = expected.drop(columns="NWEIGHT").sub(expected["NWEIGHT"], axis=0)
    np.testing.assert_allclose(actual["se"], np.sqrt((deviations**2).mean(axis=1) / 0.25), rtol=1e-3)
    assert set(actual["homes_read"]) == {HOME_COUNT}
    assert build_result_table(read_run, "daily").notes[0].startswith("Daily reads give the use on 100%")


def test_monthly_bills_say_so_and_follow_the_reads_that_they_hide(billed_run, read_run):
    billed, read = get_totals(billed_run), get_totals(read_run)
    assert all(
        "not on daily reads" in " ".join(build_result_table(billed_run, key).notes) for key in DAY_KEYS
    )
    assert (billed["se"] / billed["estimate"]).mean() > (read["se"] / read["estimate"]).mean()
    monthly_means = read["estimate"].groupby(read.index.str[:7]).transform("mean")
    assert (billed["estimate"] - read["estimate"]).std() < (monthly_means - read["estimate"]).std()


def test_the_extreme_days_are_those_of_the_weather_and_the_reads(read_run):
    homes, reads, weather = build_read_frames()
    temperatures = weather.pivot(index="date", columns="station", values="tavg_f")
    totals = sum_weighted_reads(homes, reads)["NWEIGHT"]
    means = temperatures.loc[totals.index, homes["station"]] @ homes["NWEIGHT"].to_numpy()
    data = build_result_table(read_run, "extreme_days").data
    expected = {"Coldest day": means.idxmin(), "Hottest day": means.idxmax(), "Peak day": totals.idxmax()}
    assert dict(data[["day", "date"]].to_numpy()) == expected
    estimates = data.pivot(index="end_use", columns="day", values="estimate")
    assert estimates.loc["x1", "Coldest day"] > 10 * estimates.loc["x1", "Hottest day"]
    assert estimates.loc["x2", "Hottest day"] > 10 * estimates.loc["x2", "Coldest day"]


def test_the_signatures_use_single_days(read_run):
    homes, reads, weather = build_read_frames()
    days = reads.merge(homes[["DOEID", "station", "NWEIGHT"]]).merge(
        weather.rename(columns={"date": "start"})
    )
    expected = days.groupby(days["tavg_f"] // 5).apply(
        lambda band: np.average(band["amount"], weights=band["NWEIGHT"])
    )
    actual = build_result_table(read_run, "signature").data.query("series == 'Bills'")["use"]
    np.testing.assert_allclose(actual, expected, rtol=0.02)
    home_rows = build_result_table(read_run, "home_signature", home="0").data.groupby("series").size()
    assert home_rows["Bills"] == 365 and home_rows["Model V"] < 25


def test_a_model_that_extends_model_v_supplies_every_seasonal_table(read_run):
    class Extension(ModelV):
        name = "VI"

    calibration = read_run.calibrations["Electricity"]
    fit = calibration.fits["V"]
    fits = {"VI": replace(fit, model=Extension(fit.model.dataset, fit.model.priors))}
    run = replace(read_run, calibrations={"Electricity": replace(calibration, fits=fits)}, tables={})
    context = TableContext(run, "Electricity")
    assert "Model VI" in set(TABLE_REGISTRY["signature"].get_table(context).data["series"])
    assert set(TABLE_REGISTRY["daily"].get_table(context).data["method"]) == {"VI"}


def test_the_report_charts_the_days_and_dates_the_extremes(read_run):
    elements = build_report(select_all_sections(read_run), checks=False).elements
    assert any("by day" in element.caption for element in elements if isinstance(element, ReportFigure))
    (table,) = (
        element for element in elements if isinstance(element, ReportTable) and "peak" in element.caption
    )
    peak = pd.Timestamp(get_totals(read_run)["estimate"].idxmax())
    assert "Peak day" in table.headings
    assert f"The total was highest on {peak.day} {peak:%B %Y}." in " ".join(table.notes)


def test_monthly_temperatures_give_no_days(billed_run):
    calibration = billed_run.calibrations["Electricity"]
    weather = calibration.survey.weather
    dataset = replace(calibration.survey, weather=replace(weather, daily_sd=weather.daily_sd + 5))
    run = replace(billed_run, calibrations={"Electricity": replace(calibration, survey=dataset)})
    assert not any(
        is_table_available(TABLE_REGISTRY[key], TableContext(run, "Electricity")) for key in DAY_KEYS
    )


def release_tables(run, keys):
    return {exported.name: exported.table.data for exported in iter_released_tables(run, (), keys)}


def test_two_homes_reads_among_monthly_bills_are_in_no_export():
    homes, reads, weather = build_read_frames()
    is_read = reads["DOEID"].isin(homes["DOEID"][:2]) & reads["start"].str.startswith("2023-07")
    reads.loc[reads.index[is_read][10], "amount"] = 900.0
    run = fit_frames(homes, pd.concat([reads[is_read], sum_by_month(reads[~is_read])]), weather)
    assert get_totals(run)["estimate"].idxmax() == "2023-07-11"
    tables = release_tables(run, [*DAY_KEYS, "monthly"])
    for key in DAY_KEYS[:2]:
        is_july = tables[key]["date"].str.startswith("2023-07")
        assert tables[key]["estimate"][is_july].isna().all()
        assert tables[key].query("label == 'All end uses' and not @is_july")["estimate"].notna().all()
    assert "2023-07-11" not in tables["extreme_days"].to_csv()
    assert "11 July" not in " ".join(build_result_table(run, "extreme_days").notes)
    assert tables["monthly"]["estimate"].notna().all()


def test_a_month_in_which_two_owners_use_an_end_use_is_withheld_with_one_other():
    homes, reads, weather = build_read_frames()
    # The fans are x6 once the minor end uses are merged.
    homes["x15"] = np.where(np.arange(HOME_COUNT) < 3, 300.0, 0.0)
    bills = sum_by_month(reads)
    is_vacant = (bills["DOEID"] == homes["DOEID"][0]) & bills["start"].between("2023-06", "2023-09")
    run = fit_frames(homes, bills.assign(amount=bills["amount"].mask(is_vacant, 0.0)), weather)
    tables = release_tables(run, ["daily", "monthly", "national"])
    assert tables["national"].query("method == 'V'")["estimate"].notna().all()
    for key in ("daily", "monthly"):
        is_withheld = tables[key]["estimate"].isna().groupby(tables[key]["end_use"]).all()
        assert is_withheld["x6"] and is_withheld.sum() == 2
