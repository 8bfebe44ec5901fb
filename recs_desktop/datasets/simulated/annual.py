"""A simulated survey with annual bills and known true end uses, for the example and the benchmarks."""

from typing import Literal

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.schema.raw_table import RawTable

Scenario = Literal["usage", "mixed", "reporting"]

POPULATION = 118.2e6

# Billion kWh from Table 3 of Minato (2018), and a plausible share of homes that have the end use.
END_USES = (
    (187, 0.48),  # space heating
    (214, 0.87),  # air conditioning
    (173, 0.46),  # water heating
    (89, 0.99),  # refrigerators
    (18, 0.63),  # cooking
    (57, 0.65),  # clothes dryers
    (20, 0.32),  # freezers
    (131, 1.00),  # lighting
    (6, 0.82),  # clothes washers
    (7, 0.55),  # dishwashers
    (87, 0.97),  # televisions
    (31, 0.82),  # computers
    (31, 0.70),  # furnace fans
    (3, 0.03),  # evaporative coolers
    (23, 0.72),  # ceiling fans
    (18, 0.50),  # other fans
    (15, 0.14),  # dehumidifiers
    (8, 0.20),  # humidifiers
    (24, 0.98),  # small kitchen appliances
    (14, 0.07),  # swimming pools
    (7, 0.06),  # hot tubs
    (2, 0.01),  # electric vehicles
    (1, 0.16),  # electric parts of gas dryers
    (23, 0.25),  # other reported uses
    (79, 1.00),  # unknown
)

# Label, share of homes, relative size.
HOUSING_TYPES = (
    ("Mobile home", 0.05, 0.95),
    ("Single-family detached", 0.66, 1.20),
    ("Single-family attached", 0.08, 0.85),
    ("Apartment in 2 to 4 units", 0.06, 0.65),
    ("Apartment in 5 or more units", 0.15, 0.55),
)

# Label, share of homes, Census region.
DIVISIONS = (
    ("New England", 0.05, 1),
    ("Middle Atlantic", 0.10, 1),
    ("East North Central", 0.15, 2),
    ("West North Central", 0.08, 2),
    ("South Atlantic", 0.19, 3),
    ("East South Central", 0.06, 3),
    ("West South Central", 0.10, 3),
    ("Mountain North", 0.04, 4),
    ("Mountain South", 0.04, 4),
    ("Pacific", 0.19, 4),
)
REGIONS = ("Northeast", "Midwest", "South", "West")


def simulate_example() -> RawTable:
    return simulate_survey()


def simulate_survey(
    home_count: int = 5686,
    scenario: Scenario = "mixed",
    seed: int = 2015,
    end_use_count: int = len(END_USES),
    division_count: int = len(DIVISIONS),
    replicate_count: int = 96,
    includes_truth: bool = True,
) -> RawTable:
    """Simulate a survey in the generic schema, with five housing types × `division_count` cells.

    `scenario` says where each end use's independent noise is: in its true values ("usage"), in its estimates
    ("reporting"), or in the true values with further noise in the estimates ("mixed"). `includes_truth` adds
    the columns official_x1… and true_x1….
    """
    rng = np.random.default_rng(seed)
    bias, noise_cv = draw_error_parameters(rng, end_use_count)
    usage_cv, reporting_cv = {
        "usage": (noise_cv, np.zeros(end_use_count)),
        "mixed": (noise_cv, np.full(end_use_count, 0.3)),
        "reporting": (np.zeros(end_use_count), noise_cv),
    }[scenario]

    housing = _draw_categories(rng, [share for _, share, _ in HOUSING_TYPES], home_count)
    division_shares = np.resize([share for _, share, _ in DIVISIONS], division_count)
    division = _draw_categories(rng, division_shares, home_count)
    size = _draw_home_sizes(rng, housing)
    home_factor = draw_gamma_noise(rng, 0.2, home_count)
    estimates, truth = np.empty((2, end_use_count, home_count))
    for index, (mean, share) in enumerate(_compute_end_use_means(end_use_count)):
        is_owner = rng.random(home_count) < share
        base = is_owner * size * draw_gamma_noise(rng, 0.58, home_count) * mean / share
        truth[index] = base * home_factor * draw_gamma_noise(rng, usage_cv[index], home_count)
        estimates[index] = base * draw_gamma_noise(rng, reporting_cv[index], home_count) / bias[index]
    bills = truth.sum(axis=0)
    weights = draw_gamma_noise(rng, 0.5, home_count) + 0.05
    weights *= POPULATION / weights.sum()

    columns = {
        "DOEID": np.arange(10_001, 10_001 + home_count),
        "REGIONC": np.resize([region for *_, region in DIVISIONS], division_count)[division],
        "DIVISION": division + 1,
        "TYPEHUQ": housing + 1,
        "NWEIGHT": weights,
        "y": bills,
        **_build_numbered_columns("x", estimates),
    }
    if includes_truth:
        official_values = _simulate_official_values(estimates, bills, noise_cv)
        columns |= _build_numbered_columns("official_x", official_values)
        columns |= _build_numbered_columns("true_x", truth)
    if replicate_count:
        columns |= _build_numbered_columns("BRRWT", _draw_fay_weights(rng, weights, replicate_count))
    frame = pd.DataFrame(columns, index=pd.RangeIndex(2, home_count + 2), copy=False)
    return RawTable(
        "Simulated survey", frame, value_labels=_build_value_labels(division_count), simulated=True
    )


def draw_error_parameters(rng: np.random.Generator, end_use_count: int) -> tuple[FloatArray, FloatArray]:
    """Draw each end use's bias factor and noise CV. The last, the residual, has large fixed values."""
    bias = np.append(rng.normal(1, 0.25, end_use_count - 1).clip(0.3), 3.0)
    return bias, np.append(rng.lognormal(np.log(0.4), 0.5, end_use_count - 1), 1.2)


def _compute_end_use_means(end_use_count: int) -> list[tuple[float, float]]:
    """Return each end use's (mean kWh per home, share of owners).

    For another count than that of `END_USES`, the named end uses are cycled and the mean bill is preserved.
    """
    named = [END_USES[index % (len(END_USES) - 1)] for index in range(end_use_count - 1)]
    totals, shares = np.array([*named, END_USES[-1]]).T
    totals *= sum(total for total, _ in END_USES) / totals.sum()
    return list(zip(totals * 1e9 / POPULATION, shares, strict=True))


def _draw_categories(rng: np.random.Generator, shares: list[float] | FloatArray, size: int) -> IndexArray:
    return rng.choice(len(shares), size, p=np.divide(shares, np.sum(shares)))


def _draw_home_sizes(rng: np.random.Generator, housing: IndexArray) -> FloatArray:
    """Draw each home's relative size, with a population mean of 1."""
    shares, factors = np.array([row[1:] for row in HOUSING_TYPES]).T
    return rng.lognormal(-(0.35**2) / 2, 0.35, len(housing)) * factors[housing] / (shares @ factors)


def draw_gamma_noise(rng: np.random.Generator, cv: float, size: int) -> FloatArray:
    """Draw `size` gamma variates with mean 1 and coefficient of variation `cv`."""
    return rng.gamma(cv**-2, cv**2, size) if cv else np.ones(size)


def _simulate_official_values(
    estimates: FloatArray, bills: FloatArray, uncertainty: FloatArray
) -> FloatArray:
    """Imitate an agency's calibration: allocate each home's residual in proportion to the error variances.

    `estimates` and the result have shape (end uses, homes). `uncertainty` is each end use's CV.
    """
    variances = (uncertainty[:, None] * estimates) ** 2
    split = (estimates + variances * ((bills - estimates.sum(axis=0)) / variances.sum(axis=0))).clip(0)
    split *= bills / split.sum(axis=0)
    return split


def _draw_fay_weights(rng: np.random.Generator, weights: FloatArray, replicate_count: int) -> FloatArray:
    """Return (replicates, homes) weights of balanced repeated replication with Fay's coefficient 0.5.

    Homes are assigned at random to strata of two primary sampling units.
    """
    signs = _build_hadamard_matrix(replicate_count)[:, 1:]
    factors = 1 + 0.5 * np.hstack([signs, -signs])
    psu_index = rng.permutation(len(weights)) % factors.shape[1]
    replicated = factors.take(psu_index, axis=1)
    replicated *= weights
    return replicated


def _build_hadamard_matrix(order: int) -> FloatArray:
    """Return a Hadamard matrix with a first column of ones, by Paley's or Sylvester's construction."""
    if order == 1:
        return np.ones((1, 1))
    if order % 2:
        raise ValueError("No Hadamard matrix is available for this replicate_count. Try 32, 60 or 96.")
    prime = order - 1
    if order % 4 or any(prime % factor == 0 for factor in range(2, prime)):
        half = _build_hadamard_matrix(order // 2)
        return np.block([[half, half], [half, -half]])
    residues = np.arange(prime)
    matrix = np.ones((order, order))
    is_quadratic_residue = np.isin((residues[:, None] - residues) % prime, residues[1:] ** 2 % prime)
    matrix[1:, 1:] = np.where(is_quadratic_residue, 1, -1)
    return matrix


def _build_numbered_columns(prefix: str, rows: FloatArray) -> dict[str, FloatArray]:
    return {f"{prefix}{number}": row for number, row in enumerate(rows, 1)}


def _build_value_labels(division_count: int) -> dict[str, dict[str, str]]:
    names = {"TYPEHUQ": [row[0] for row in HOUSING_TYPES], "REGIONC": list(REGIONS)}
    if division_count == len(DIVISIONS):
        names["DIVISION"] = [row[0] for row in DIVISIONS]
    return {column: {str(code): name for code, name in enumerate(names[column], 1)} for column in names}
