"""The energy read equals the energy used plus the named exclusions, and its export reveals no home."""

import numpy as np
import pandas as pd
import pytest

import recs_desktop as recs
from recs_desktop.billing.errors import BillsError
from recs_desktop.export.directory import write_results
from recs_desktop.schema.data_schema import Correction, Filter
from tests.billing.helpers import (
    HOME_COUNT,
    assert_energy_balances,
    build_homes,
    build_monthly_bills,
    load_dataset,
)
from tests.export.selections import ALL_RESULTS

BILLS = build_monthly_bills()


def export_reconciliation(directory, bills, homes):
    run = recs.fit(homes, bills=bills, models=["I"], draws=100).run
    write_results(run, directory, ALL_RESULTS)
    return pd.read_csv(directory / "data_energy.csv").set_index("line").energy


def test_each_exclusion_has_its_reason():
    earlier, unmatched, duplicates = (
        build_monthly_bills([3], 2019),
        build_monthly_bills([99]),
        BILLS.iloc[40:43],
    )
    bills = pd.concat([BILLS.drop(index=50), earlier, unmatched, duplicates])
    dataset = load_dataset(bills, schema_fields={"filters": (Filter("DOEID", ">", ("1",)),)})
    amounts = {line: entry.amount for line, entry in dataset.bills.energy.items()}
    assert amounts.pop("unbilled") == pytest.approx(BILLS.amount[50], rel=0.1)
    assert amounts.pop("total") == pytest.approx(dataset.annual_bills.sum())
    assert amounts == pytest.approx(
        {
            "read": bills.amount.sum(),
            "unmatched": -unmatched.amount.sum(),
            "filtered": -BILLS.amount[:12].sum(),
            "duplicate": -duplicates.amount.sum(),
            "outside_year": -earlier.amount.sum(),
            "billed": BILLS.amount[12:].sum() - BILLS.amount[50],
        }
    )


def test_annual_totals_and_corrections_balance():
    homes = build_homes(y=[9000] + [np.nan] * (HOME_COUNT - 1))
    correction = Correction(("y",), "rescale", 0.5)
    dataset = load_dataset(BILLS.iloc[9:], homes=homes, schema_fields={"corrections": (correction,)})
    assert {"annual", "replaced", "corrected"} <= dataset.bills.energy.keys()
    assert_energy_balances(dataset)


@pytest.mark.parametrize(("generation_factor", "expected_generation"), [(None, 3000), (2, 6000)])
def test_corrections_rescale_the_dated_bills_of_the_right_homes(generation_factor, expected_generation):
    homes = build_homes(y=np.nan, generation=[0, 0, 0, 3000, 0, 0, 0, 0], zone=list("AAABBBCC"))
    corrections = [
        Correction(("y",), "leave out", by="zone", level="A"),
        Correction(("y",), "rescale", 0.5, by="zone", level="B"),
        Correction(("Y",), "rescale", 1.5),
    ]
    if generation_factor:
        corrections.append(Correction(("generation",), "rescale", generation_factor))
    dataset = load_dataset(BILLS, homes=homes, schema_fields={"corrections": tuple(corrections)})
    expected = BILLS.groupby("DOEID").amount.sum().to_numpy()[3:] * [0.75, 0.75, 0.75, 1.5, 1.5]
    expected[0] += expected_generation
    assert dataset.annual_bills == pytest.approx(expected, rel=2e-3)
    assert dataset.bills.sum_by_home(dataset.bills.amount) == pytest.approx(dataset.annual_bills, rel=1e-12)
    assert_energy_balances(dataset)


def test_guesses_stop_above_half_a_percent():
    """Averaging two amounts for one period drops half of their sum."""
    limit, first = 0.005 * BILLS.amount.sum(), BILLS.amount.idxmin()

    def add_conflict(dropped):
        return pd.concat([BILLS, BILLS.loc[[first]].assign(amount=2 * dropped - BILLS.amount[first])])

    assert load_dataset(add_conflict(0.97 * limit)).bills.cleaning_counts["conflict"] == 2
    with pytest.raises(BillsError, match=r"would change 0\.5% of the energy"):
        load_dataset(add_conflict(1.03 * limit))


def test_a_line_of_one_home_cannot_be_derived_from_the_export(tmp_path):
    bills = pd.concat([BILLS, BILLS.head(1), build_monthly_bills([2, 3, 4], 2019)])
    energy = export_reconciliation(tmp_path, bills, build_homes())
    assert list(energy.index[energy.isna()]) == ["read", "duplicate"]
    assert energy["total"] == BILLS.amount.sum()


def test_two_homes_with_dated_bills_cannot_be_derived_from_the_export(tmp_path):
    homes = build_homes(y=[np.nan, np.nan, *range(8000, 8000 + 300 * (HOME_COUNT - 2), 300)])
    energy = export_reconciliation(tmp_path, build_monthly_bills([1, 2]), homes)
    assert energy[["read", "annual"]].isna().all()


@pytest.mark.parametrize(
    ("line", "bills"),
    [
        ("unmatched", pd.concat([BILLS, build_monthly_bills([99])])),
        ("outside_year", pd.concat([BILLS, build_monthly_bills([3, 4], 2019)])),
        ("unbilled", BILLS.drop(index=50)),
    ],
)
def test_a_suppressed_line_is_not_determined_by_the_subtotals(tmp_path, line, bills):
    energy = export_reconciliation(tmp_path, bills, build_homes())
    # Each subtotal equals the sum of the lines from the previous subtotal up to itself.
    equations = pd.DataFrame(0.0, ["billed", "total"], energy.index)
    for start, end in (("read", "billed"), ("billed", "total")):
        equations.loc[end, start:end] = 1
        equations.loc[end, end] = -1
    suppressed = equations.loc[:, energy.isna()]
    assert line in suppressed
    # A value is determined if and only if removing its column lowers the rank.
    assert np.linalg.matrix_rank(suppressed.drop(columns=line)) == np.linalg.matrix_rank(suppressed)
