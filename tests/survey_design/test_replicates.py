import numpy as np
import pandas as pd
import pytest
from scipy.linalg import hadamard

from recs_desktop.core.errors import UserError
from recs_desktop.schema.data_schema import Filter
from recs_desktop.schema.design import UNDEFINED_STANDARD_ERROR_NOTE

GROUP_COUNT = 6


def build_jackknife_sample(scale=10.0, as_weights=True):
    """Return 24 homes, of which each replicate drops four."""
    i = np.arange(24)
    weights = scale * (0.6 + 0.2 * (i % 5))
    homes = pd.DataFrame(
        {"NWEIGHT": weights, "kwh": 100.0 + 37 * i**2 % 900, "n": 1 + i % 3, "group": i // 4}
    )
    factors = {
        f"NWEIGHT{r + 1}": (homes.group != r) * GROUP_COUNT / (GROUP_COUNT - 1) for r in range(GROUP_COUNT)
    }
    return homes.assign(**{name: factor * (weights if as_weights else 1) for name, factor in factors.items()})


@pytest.mark.parametrize("scale", [0.01, 1.0, 5000.0])
@pytest.mark.parametrize("as_weights", [True, False])
def test_weights_and_multipliers_give_the_closed_form(tabulate_totals, scale, as_weights):
    homes = build_jackknife_sample(scale, as_weights)
    by_group = (homes.NWEIGHT * homes.kwh).groupby(homes.group).sum()
    assert tabulate_totals(homes, "kwh").data.se.item() == pytest.approx(
        np.sqrt(GROUP_COUNT * by_group.var())
    )


def test_the_replicate_type_can_be_set_explicitly(tabulate_totals):
    homes = build_jackknife_sample(as_weights=False)
    assert "6 replicate multipliers" in tabulate_totals(homes, "kwh").notes[0]
    assert "6 replicate weights" in tabulate_totals(homes, "kwh", replicates_are="weights").notes[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda homes: homes.drop(columns="NWEIGHT3"), "lack NWEIGHT3"),
        (lambda homes: homes.drop(columns=["NWEIGHT1", "NWEIGHT2"]), "lack NWEIGHT1 and 1 more"),
        (lambda homes: homes.drop(columns="NWEIGHT6"), "some replicates are absent"),
        (lambda homes: homes.assign(NWEIGHT2=0), "every weight in NWEIGHT2 is 0"),
        (lambda homes: homes.assign(NWEIGHT=homes.NWEIGHT * 1000), "neither weights"),
    ],
)
def test_an_incomplete_set_is_never_used(tabulate_totals, change, message):
    homes = change(build_jackknife_sample())
    with pytest.raises(UserError, match=message):
        tabulate_totals(homes, "kwh")
    assert "approximate" in tabulate_totals(homes, "kwh", stated=("replicates",)).notes[0]


def test_selecting_a_subset_of_the_files_replicates_is_rejected(tabulate_totals):
    with pytest.raises(UserError, match="lack NWEIGHT3"):
        tabulate_totals(build_jackknife_sample(), "kwh", replicates=("NWEIGHT1", "NWEIGHT2"))


def test_homes_drawn_with_certainty_and_filters_leave_a_jackknife_complete(tabulate_totals):
    homes = build_jackknife_sample()
    certain = homes[:4].assign(**{f"NWEIGHT{r + 1}": homes.NWEIGHT[:4] for r in range(GROUP_COUNT)})
    expected = tabulate_totals(homes, "kwh").data.se.item()
    assert tabulate_totals(pd.concat([homes, certain]), "kwh").data.se.item() == pytest.approx(expected)
    assert tabulate_totals(homes, "kwh", filters=(Filter("group", "is", ("2",)),)).data.se.item() > 0


def test_a_ratio_that_a_replicate_empties_has_no_standard_error(tabulate_totals):
    homes = build_jackknife_sample()
    actual = tabulate_totals(homes.assign(part=np.where(homes.group == 0, "a", "b")), "kwh", "part", "n")
    assert actual.data.total.notna().all()
    assert actual.data[["se", "upper_95"]].isna().all(axis=1).tolist() == [False, True, False]
    assert UNDEFINED_STANDARD_ERROR_NOTE in actual.notes


@pytest.mark.parametrize("kind", ["complete", "random", "truncated"])
def test_a_brr_set_that_lacks_its_last_replicates_is_rejected(tabulate_totals, kind):
    rng = np.random.default_rng(3)
    strata = rng.permutation(hadamard(64)[1:41], axis=1)
    signs = rng.choice([-1, 1], strata.shape) if kind == "random" else strata
    weights = rng.uniform(10, 90, 80)
    replicates = (1 + 0.5 * np.vstack([signs, -signs])) * weights[:, None] * rng.uniform(0.95, 1.05, (80, 64))
    homes = pd.DataFrame(
        {"NWEIGHT": weights, "kwh": 1.0, **{f"BRRWT{r + 1}": replicates[:, r] for r in range(64)}}
    )
    if kind == "truncated":
        with pytest.raises(UserError, match="the 44 replicates are not balanced"):
            tabulate_totals(homes.iloc[:, :-20], "kwh")
    else:
        assert "64 replicate weights" in tabulate_totals(homes, "kwh").notes[0]
