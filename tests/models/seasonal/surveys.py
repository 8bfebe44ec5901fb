"""Small simulated surveys with bills, and a dense reference implementation of Model V's moments."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import scipy

from recs_desktop import study
from recs_desktop.datasets.simulated.daily import STUDY_YEAR, simulate_daily
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.models.seasonal.home_regressions import (
    DEGREES_OF_FREEDOM,
    MIN_SHIFTED_SHARE,
    HomeRegressions,
)
from recs_desktop.models.seasonal.seasonal_design import MIN_BILL_NOISE
from recs_desktop.models.weather_response import weather_basis
from recs_desktop.schema.data_schema import BillsFile, DataSchema
from recs_desktop.specification import Specification
from tests.studies import run_unchecked_study

FAST_SAMPLING = SamplingSettings(chains=2, draws=100, warmup=40)
# One end use of each shape, by the paper's number.
LABEL_BY_PAPER_NUMBER = {
    1: "Heating",
    2: "Cooling",
    3: "Water heating",
    8: "Lighting",
    13: "Furnace fans",
    15: "Fans",
}


@cache
def simulate_survey(home_count=60, **options):
    return simulate_daily(home_count, replicate_count=8, **options)


def build_frames(home_count=60, **options):
    """Return copies of the frames of homes, bills and weather."""
    raw_table = simulate_survey(home_count, **options).raw_table
    return [
        table.frame.reset_index(drop=True)
        for table in (raw_table, *map(raw_table.attached.get, ("bills", "weather")))
    ]


def load_frames(homes, bills, weather):
    return study.load(
        homes, DataSchema(bills=BillsFile(year=STUDY_YEAR)), frames={"bills": bills, "weather": weather}
    )


def fit_model_v(data, sampling=FAST_SAMPLING, **settings):
    specification = Specification(models=("V",), sampling=sampling, **settings)
    return run_unchecked_study(data.datasets, specification)


def merge_minor_end_uses(dataset):
    """Merge all but six end uses into the residual end use, which makes a fit fast."""
    indices = [*(number - 1 for number in LABEL_BY_PAPER_NUMBER), 24]
    estimates = dataset.estimates[:, indices]
    estimates[:, -1] += dataset.estimates.sum(axis=1) - estimates.sum(axis=1)
    end_uses = tuple(dataset.fuel.end_uses[index] for index in indices)
    fuel = type(dataset.fuel)(name=dataset.fuel.name, end_uses=end_uses)
    return replace(dataset, fuel=fuel, estimates=estimates)


def load_edge_case_survey():
    """Load a survey whose first seven homes are edge cases.

    In order, they have: only an annual total, no bill, no estimate, three deliveries, a vacancy, half a year
    of bills, and a single bill.
    """
    homes, bills, weather = build_frames(metered_count=12)
    ids = homes["DOEID"]
    homes = homes.assign(y=np.where(ids == ids[0], 9000.0, np.nan))
    homes.loc[:6, homes.filter(like="metered_").columns] = np.nan
    homes.loc[2, homes.filter(regex=r"^x\d+$").columns] = 0.0
    bills = bills.drop(columns="cost")
    bill_number = bills.groupby("DOEID").cumcount()
    bills.loc[(bills["DOEID"] == ids[4]) & bill_number.between(4, 6), "amount"] = 0.0
    is_dropped = bills["DOEID"].isin(ids[[0, 1, 3]]) | ((bills["DOEID"] == ids[5]) & (bill_number > 6))
    is_dropped |= (bills["DOEID"] == ids[6]) & (bill_number != 3)
    dates = ["2022-10-01", "2023-03-01", "2023-10-15", "2024-02-01"]
    deliveries = pd.DataFrame(
        {"DOEID": ids[3], "start": dates[:-1], "end": dates[1:], "amount": [5e3, 4e3, 3e3]}
    )
    return load_frames(homes, pd.concat([bills[~is_dropped], deliveries], ignore_index=True), weather)


def load_mixed_survey(home_count=24, **options):
    """Load a survey whose homes have in turn daily reads, monthly bills and only an annual total."""
    homes, reads, weather = build_frames(home_count, has_daily_reads=True, **options)
    resolution = (reads["DOEID"] - homes["DOEID"][0]) % 3
    reads = reads.drop(columns="cost")
    billed = reads[resolution == 1]
    months = billed.groupby(["DOEID", billed["start"].str[:7]], as_index=False)
    bills = months.agg(start=("start", "first"), end=("end", "last"), amount=("amount", "sum"))
    totals = reads[resolution == 2].groupby("DOEID")["amount"].sum()
    homes = homes.assign(y=homes["DOEID"].map(totals))
    return load_frames(homes, pd.concat([reads[resolution == 0], bills], ignore_index=True), weather)


def compute_dense_moments(model, draws, home):
    """Return one home's observed rows, their mean and covariance, and the base load basis function.

    The rows are the bills' shares, followed by any contrasts of daily reads.
    """
    seasonal_data = model.seasonal_data
    home_indices = np.array([home])
    statistics = seasonal_data.summarize_bills(home_indices, dtype=np.float64)
    moments = HomeRegressions(
        seasonal_data.design.compute_coefficients(draws), statistics, seasonal_data.design.term_slices
    ).moments
    padded_bills = seasonal_data.pad_bills(home_indices)
    parameters = {name: values[0] for name, values in draws.items()}
    sums = seasonal_data.basis.sum_between(home_indices[:, None], padded_bills.start, padded_bills.end)
    scales = seasonal_data.compute_noise_scales(home_indices, sums, padded_bills.end - padded_bills.start)[0]
    total = model.dataset.annual_bills[home]
    (contrasts,) = seasonal_data.get_contrasts(home_indices, np.array([total]))
    contrasts = contrasts[contrasts.any(axis=1)]
    sums = np.vstack([sums[0], contrasts[:, :-1]])

    knots = weather_basis.compute_knot_weights(
        parameters["balance_point"] - seasonal_data.design.balance_points, 3
    )
    knot_slices = list(enumerate((weather_basis.HEATING, weather_basis.COOLING)))
    smoothed = knots[0] + parameters["rounding"][:, None] / 2 * knots[2]
    seasonal = np.column_stack([sums[:, columns] @ smoothed[mode] for mode, columns in knot_slices])
    shifts = np.column_stack([sums[:, columns] @ knots[1, mode] for mode, columns in knot_slices])
    loadings = moments.loadings[:, 0, 0]
    shifts *= parameters["balance_spread"] * np.hypot(loadings[:2], MIN_SHIFTED_SHARE)

    sequence_ids = np.cumsum(~padded_bills.is_consecutive[0])
    indices = np.arange(len(scales))
    correlation = (sequence_ids[:, None] == sequence_ids) * parameters["persistence"] ** abs(
        indices[:, None] - indices
    )
    covariance = (parameters["bill_noise"] ** 2 + MIN_BILL_NOISE**2) * correlation * np.outer(scales, scales)
    daily_variance = parameters.get("daily_noise", 1.0) ** 2
    covariance = scipy.linalg.block_diag(covariance, daily_variance * np.eye(len(contrasts)))
    covariance += seasonal @ moments.covariance[..., 0, 0] @ seasonal.T + shifts @ shifts.T
    covariance += parameters["warmth_spread"] ** 2 * np.outer(
        sums[:, weather_basis.TEMPERATURE_ANOMALY], sums[:, weather_basis.TEMPERATURE_ANOMALY]
    )
    mean = seasonal @ moments.mean[:, 0, 0] + sums[:, weather_basis.MINOR_COLUMNS] @ loadings[2:]
    responses = np.r_[np.ones(len(scales)), np.repeat(parameters.get("daily_response", 1.0), len(contrasts))]
    observed = np.r_[padded_bills.amount[0] / total, contrasts[:, -1]]
    covariance *= np.outer(responses, responses)
    return observed, mean * responses, covariance, sums[:, weather_basis.BASE_LOAD]


def simulate_bills_from_model(model, draws, totals, rng):
    """Return the model's dataset with the annual `totals`, and bills simulated under a single draw."""
    dataset = model.dataset
    home_indices = np.arange(len(model.dataset.home_statuses))
    dataset = replace(dataset, annual_bills=totals)
    conditional_model = type(model)(dataset, model.priors)
    amounts = []
    for home in home_indices:
        _, mean, covariance, base_load = compute_dense_moments(conditional_model, draws, home)
        noise = rng.multivariate_normal(0 * mean, covariance)
        noise *= np.sqrt((DEGREES_OF_FREEDOM - 2) / rng.chisquare(DEGREES_OF_FREEDOM))
        amounts.append(
            (mean + noise + base_load * (1 - mean.sum() / base_load.sum())) * dataset.annual_bills[home]
        )
    return replace(dataset, bills=replace(dataset.bills, amount=np.concatenate(amounts)))
