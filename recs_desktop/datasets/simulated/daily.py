"""A survey simulated at daily resolution, with dated bills, weather, meters and known true end uses."""

import dataclasses
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray, iter_chunks
from recs_desktop.core.calendar import (
    DAYS_PER_YEAR,
    format_dates,
    get_month_boundaries,
    get_month_start,
    get_year_boundaries,
)
from recs_desktop.datasets.simulated import climate
from recs_desktop.datasets.simulated.annual import END_USES, Scenario, draw_gamma_noise, simulate_survey
from recs_desktop.schema.data_schema import BillsFile, DataSchema
from recs_desktop.schema.raw_table import RawTable

STUDY_YEAR = 2023
WEATHER_YEAR_COUNT = 12
HEATING = 0
COOLING = 1
FURNACE_FANS = 12
METERED_END_USES = (0, 1, 2, 3, 5)
"""The indices of heating, cooling, water heating, refrigerators and clothes dryers."""
DAILY_ACTIVITY_CV, DAILY_THERMAL_CV = 0.25, 0.15
MARGIN_DAYS = 40
"""Days simulated before and after the years, for the bills that cross their boundaries."""


@dataclass(frozen=True, eq=False)
class DailySurvey:
    raw_table: RawTable
    """The homes in the generic schema, with their bills and weather attached and no annual total."""
    schema: DataSchema
    """Sets only the study year. Pass it to `propose_schema` for the columns' roles."""
    true_uses: FloatArray
    """(homes, end uses) in the study year."""
    true_monthly_totals: FloatArray
    """(12, end uses): weighted totals."""
    true_saving: float
    """The weighted fraction that the treated homes saved, from their change dates to the year's end."""

    @property
    def true_totals(self) -> FloatArray:
        return self.true_monthly_totals.sum(axis=0)


def simulate_billed_example() -> DailySurvey:
    return simulate_daily(
        1500, year_count=2, mean_saving=0.1, treated_share=0.25, metered_count=30, seed=2023
    )


def simulate_daily(
    home_count: int = 5686,
    scenario: Scenario = "mixed",
    seed: int = 1,
    year_count: int = 1,
    missing_share: float = 0.05,
    metered_count: int = 0,
    mean_saving: float = 0.0,
    treated_share: float = 0.0,
    replicate_count: int = 32,
    has_daily_reads: bool = False,
    is_heavy: bool = False,
) -> DailySurvey:
    """Simulate electricity for `year_count` years up to the study year, billed about monthly.

    A random `missing_share` of the bills is dropped, and the first `metered_count` homes have meters on five
    end uses. A random `treated_share` of the homes have a `change_date` in the middle third of the period,
    after which their consumption falls by the fraction `mean_saving` on average.

    With `has_daily_reads`, every bill is one day long, and use also varies at random from day to day. With
    `is_heavy`, heating and cooling lag the temperature by three days on average.
    """
    annual = simulate_survey(home_count, scenario, seed, replicate_count=replicate_count)
    rng = np.random.default_rng([seed, 365])
    keys = [f"x{number}" for number in range(1, len(END_USES) + 1)]
    frame = annual.frame.drop(columns="y").filter(regex="^(?!true_|official_|metered_)")
    annual_levels = annual.frame[[f"true_{key}" for key in keys]].to_numpy(copy=True)
    weights = frame["NWEIGHT"].to_numpy()

    first_day = get_year_boundaries(STUDY_YEAR - year_count + 1)[0]
    last_day = get_year_boundaries(STUDY_YEAR)[1]
    days = np.arange(first_day - MARGIN_DAYS, last_day + MARGIN_DAYS)
    weather_days = np.arange(
        get_year_boundaries(STUDY_YEAR - max(WEATHER_YEAR_COUNT, year_count))[0], days[-1] + 1
    )
    temperatures = climate.simulate_temperatures(rng, weather_days)
    per_division = climate.STATIONS_PER_DIVISION
    first_station = (frame["DIVISION"].to_numpy() - 1) * per_division
    station_index = first_station + rng.integers(per_division, size=home_count)

    # The estimates scale with the station's mean degree days at base 65 °F, not the home's balance points.
    degree_days = np.stack([(65 - temperatures).clip(0), (temperatures - 65).clip(0)]).mean(axis=2)
    heating, cooling = degree_days[:, station_index]
    for end_use, load in ((HEATING, heating), (COOLING, cooling), (FURNACE_FANS, heating + cooling)):
        frame[keys[end_use]] *= load / load.mean()
        annual_levels[:, end_use] /= load.mean()

    third_length = (last_day - first_day) // 3
    change_day = np.where(
        rng.random(home_count) < treated_share,
        rng.integers(first_day + third_length, last_day - third_length, home_count),
        np.inf,
    )
    saving_share = (mean_saving * draw_gamma_noise(rng, 0.5, home_count)).clip(-0.9, 0.9)
    if has_daily_reads:
        read_days = np.tile(np.arange(first_day, last_day + 1), (home_count, 1))
    else:
        read_days = _draw_read_days(rng, home_count, year_count)
    amounts = np.empty((home_count, read_days.shape[1] - 1))
    true_uses = np.empty_like(annual_levels)
    monthly_totals = np.zeros((12, len(keys)))
    total_saved = 0.0
    total_counterfactual = 0.0
    month_bounds = get_month_boundaries(STUDY_YEAR) - days[0]
    for current_station, temperature in enumerate(temperatures[:, -len(days) :]):
        home_indices = np.flatnonzero(station_index == current_station)
        for batch in (home_indices[chunk] for chunk in iter_chunks(len(home_indices), len(days))):
            is_after_change = days >= change_day[batch, None]
            retained_share = 1 - saving_share[batch, None] * is_after_change
            activity, thermal_loads = _draw_daily_loads(
                rng, retained_share, temperature, days, has_daily_reads, is_heavy
            )
            daily, by_month = _sum_daily_use(
                annual_levels[batch] / DAYS_PER_YEAR, activity, thermal_loads, temperature, days, month_bounds
            )
            true_uses[batch] = by_month.sum(axis=0)
            monthly_totals += weights[batch] @ by_month
            cumulative = np.cumsum(np.pad(daily, ((0, 0), (1, 0))), axis=1)
            amounts[batch] = np.diff(np.take_along_axis(cumulative, read_days[batch] - days[0], axis=1))
            untreated_daily = daily / retained_share * is_after_change
            counterfactual = weights[batch] * untreated_daily[:, : month_bounds[-1]].sum(axis=1)
            total_saved += counterfactual @ saving_share[batch]
            total_counterfactual += counterfactual.sum()

    names = np.array([f"Simulated station {number}" for number in range(1, len(temperatures) + 1)])
    added: dict[str, object] = {"station": names[station_index]}
    added |= {f"true_{key}": true_uses[:, end_use] for end_use, key in enumerate(keys)}
    if treated_share:
        added["change_date"] = format_dates(change_day)
    if metered_count:
        for end_use in METERED_END_USES:
            added[f"metered_{keys[end_use]}"] = np.where(
                np.arange(home_count) < metered_count, true_uses[:, end_use], np.nan
            )
    keep_mask = np.asarray(rng.uniform(size=amounts.shape) >= missing_share)
    bills = _build_bills_table(frame["DOEID"].to_numpy(), read_days, amounts, keep_mask)
    raw_table = dataclasses.replace(
        annual,
        name="Simulated survey with bills",
        frame=pd.concat([frame, pd.DataFrame(added, frame.index)], axis=1),
        attached={"bills": bills, "weather": _build_weather_table(names, weather_days, temperatures)},
    )
    schema = DataSchema(bills=BillsFile(year=STUDY_YEAR))
    return DailySurvey(
        raw_table,
        schema,
        true_uses,
        monthly_totals,
        total_saved / total_counterfactual if total_counterfactual else 0.0,
    )


def _draw_read_days(rng: np.random.Generator, home_count: int, year_count: int) -> IndexArray:
    """Return (homes, reads) meter read days from the previous December: a fixed day of the month ± 2."""
    months = get_month_start((STUDY_YEAR - year_count + 1 - 1970) * 12 + np.arange(-1, 12 * year_count + 1))
    return months + rng.integers(2, 27, (home_count, 1)) + rng.integers(-2, 3, (home_count, len(months)))


def _draw_activity_factors(rng: np.random.Generator, home_count: int, days: IndexArray) -> FloatArray:
    """Return (homes, days) multipliers near 1: a seasonal effect, weekly AR(1) noise, and vacations."""
    amplitude = rng.normal(0, 0.06, (home_count, 1))
    peak_day = rng.uniform(0, 365, (home_count, 1))
    seasonal_effect = amplitude * climate.compute_annual_harmonic(days, peak_day)
    weekly_noise = climate.draw_ar1_noise(rng, home_count, len(days) // 7 + 1, 0.8)
    # Vacations are most likely in late July.
    week_starts = days[0] + 7 * np.arange(weekly_noise.shape[1])
    vacation_probability = 0.03 * (1 + 0.7 * climate.compute_annual_harmonic(week_starts, 205))
    is_away = rng.random(weekly_noise.shape) < vacation_probability
    weekly = np.exp(0.1 * weekly_noise) * np.where(is_away, 0.45, 1)
    return (1 + seasonal_effect) * weekly[:, (days - days[0]) // 7]


def _draw_daily_loads(
    rng: np.random.Generator,
    retained_share: FloatArray,
    temperature: FloatArray,
    days: IndexArray,
    has_daily_noise: bool,
    is_heavy: bool,
) -> tuple[FloatArray, dict[int, FloatArray]]:
    """Return the multipliers of the minor load shapes, and the thermal end uses' loads by index.

    All are (homes, days), as is `retained_share`, which applies the saving.
    """
    home_count = len(retained_share)
    activity = _draw_activity_factors(rng, home_count, days) * retained_share
    heating, cooling = climate.simulate_thermal_loads(rng, temperature, days, home_count, is_heavy)
    thermal_activity = np.sqrt(_draw_activity_factors(rng, home_count, days)) * retained_share
    if has_daily_noise:
        for factors, cv in ((activity, DAILY_ACTIVITY_CV), (thermal_activity, DAILY_THERMAL_CV)):
            factors *= draw_gamma_noise(rng, cv, factors.size).reshape(factors.shape)
    loads = {HEATING: heating, COOLING: cooling, FURNACE_FANS: 0.8 * heating + 1.1 * cooling + 1.5}
    return activity, {end_use: load * thermal_activity for end_use, load in loads.items()}


def _sum_daily_use(
    levels: FloatArray,
    activity: FloatArray,
    thermal_loads: dict[int, FloatArray],
    temperature: FloatArray,
    days: IndexArray,
    month_bounds: IndexArray,
) -> tuple[FloatArray, FloatArray]:
    """Return one station's homes' total use (homes, days) and monthly end uses (12, homes, end uses).

    `levels` (homes, end uses) scales each end use's daily load.
    """
    thermal_uses = {end_use: levels[:, [end_use]] * load for end_use, load in thermal_loads.items()}
    shapes = climate.build_minor_load_shapes(temperature, days)
    shapes[list(thermal_uses)] = 0
    by_month = np.empty((12, *levels.shape))
    for month, span in enumerate(map(slice, month_bounds[:-1], month_bounds[1:], strict=True)):
        by_month[month] = levels * (activity[:, span] @ shapes[:, span].T)
        for end_use, daily in thermal_uses.items():
            by_month[month, :, end_use] = daily[:, span].sum(axis=1)
    return activity * (levels @ shapes) + sum(thermal_uses.values()), by_month


def _build_raw_table(name: str, columns: dict[str, object]) -> RawTable:
    frame = pd.DataFrame(columns)
    return RawTable(name, frame.set_axis(frame.index + 2), simulated=True)


def _build_bills_table(
    ids: IndexArray, read_days: IndexArray, amounts: FloatArray, keep_mask: BoolArray
) -> RawTable:
    amount = amounts[keep_mask].round(1)
    columns = {
        "DOEID": np.repeat(ids, keep_mask.sum(axis=1)),
        "start": format_dates(read_days[:, :-1][keep_mask]),
        "end": format_dates(read_days[:, 1:][keep_mask]),
        "amount": amount,
        "cost": (11 + 0.14 * amount).round(2),
    }
    return _build_raw_table("Simulated bills", columns)


def _build_weather_table(names: np.ndarray, days: IndexArray, temperatures: FloatArray) -> RawTable:
    columns = {
        "station": np.repeat(names, len(days)),
        "date": format_dates(np.tile(days, len(names))),
        "tavg_f": temperatures.ravel(),
    }
    return _build_raw_table("Simulated weather", columns)
