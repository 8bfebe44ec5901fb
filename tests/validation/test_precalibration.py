import numpy as np
import pandas as pd
import pytest

from recs_desktop.core.errors import UserError
from recs_desktop.preprocessing.building import build_datasets
from recs_desktop.preprocessing.setup.proposal import propose_schema
from recs_desktop.schema.data_schema import EndUse, Fuel
from recs_desktop.schema.raw_table import RawTable

RNG = np.random.default_rng(3)
ESTIMATES = RNG.gamma(2, 300, (400, 12))
SUMS = ESTIMATES.sum(axis=1)
NOISY_BILLS = SUMS * RNG.lognormal(0, 0.3, 400)
HOME_INDICES = np.arange(400)


def build_dataset(bills, estimates, cells=HOME_INDICES % 4):
    frame = pd.DataFrame(estimates, columns=[f"x{k + 1}" for k in range(12)]).assign(y=bills, TYPEHUQ=cells)
    raw_table = RawTable("homes.csv", frame)
    return build_datasets(raw_table, propose_schema(raw_table))[0]


def round_to_three_digits(values):
    return np.vectorize(lambda value: float(f"{value:.3g}"))(values)


PRECALIBRATED_CASES = {
    "exactly": (SUMS, ESTIMATES, "in 400 of 400 homes"),
    "within 0.1%": (SUMS * RNG.uniform(0.9991, 1.0009, 400), ESTIMATES, "in 400 of 400 homes"),
    "in whole small units": ((SUMS / 100).round(), (ESTIMATES / 100).round(), "of 400 homes"),
    "in hundreds": (SUMS.round(-2), ESTIMATES.round(-2), "of 400 homes"),
    "to three digits": (
        round_to_three_digits(SUMS * 1.7),
        round_to_three_digits(ESTIMATES * 1.7),
        "of 400 homes",
    ),
    "in most homes": (np.where(HOME_INDICES < 220, SUMS, NOISY_BILLS), ESTIMATES, "of 400 homes"),
    "in one cell": (np.where(HOME_INDICES % 4 == 2, SUMS, NOISY_BILLS), ESTIMATES, "the cell 2"),
    "in another unit": ((SUMS * 3.412).round(), ESTIMATES.round(), "one constant factor"),
    "but for a flat amount": (SUMS + 2000, ESTIMATES, "one constant amount"),
    "by a factor in one cell": (
        np.where(HOME_INDICES % 4 == 1, SUMS * 2, NOISY_BILLS),
        ESTIMATES,
        "the cell 1, but for",
    ),
    "without the residual end use": (ESTIMATES[:, :-1].sum(axis=1), ESTIMATES, "a factor of its own"),
}


@pytest.mark.parametrize("case", PRECALIBRATED_CASES)
def test_estimates_that_add_up_are_rejected(case):
    bills, estimates, description = PRECALIBRATED_CASES[case]
    with pytest.raises(
        UserError, match=f"already add up to the total.*{description}.*Use the engineering estimates"
    ):
        build_dataset(bills, estimates)


@pytest.mark.parametrize(("homes", "is_rejected"), [(4, False), (5, True)])
def test_a_cell_counts_from_five_homes(homes, is_rejected):
    arguments = np.where(homes > HOME_INDICES, SUMS, NOISY_BILLS), ESTIMATES, homes > HOME_INDICES
    if is_rejected:
        with pytest.raises(UserError, match="already add up"):
            build_dataset(*arguments)
    else:
        assert len(build_dataset(*arguments).fitted_homes) == 400


@pytest.mark.parametrize("unit", [1, 30, 1e-3])
def test_uncalibrated_estimates_pass_in_many_small_cells(unit):
    dataset = build_dataset((NOISY_BILLS / unit).round(), (ESTIMATES / unit).round(), HOME_INDICES // 5)
    assert len(dataset.cells.codes) == 80


def test_a_constant_bill_is_rejected():
    with pytest.raises(UserError, match="every home in the fit has the same bill"):
        build_dataset(np.full(400, 9000.0), ESTIMATES)


def test_published_end_uses_are_rejected(shared, load_test_dataset):
    fuel = Fuel(bill="KWH", end_uses=(EndUse("kwhsph", "Heating"), EndUse("KWHCOL", "Cooling")))
    with pytest.raises(UserError, match="already add up"):
        load_test_dataset(shared / "data" / "recs2015_mountain.csv.gz", fuels=(fuel,))
