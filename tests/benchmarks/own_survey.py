"""How often the appliance table's 95% intervals cover the true value: python -m tests.benchmarks.own_survey

Each simulated utility goes from its workbook and billing file to the default study, with the window's
suggestions accepted unchanged.
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd
from msgspec.structs import replace

from recs_desktop import study
from recs_desktop.io.reading import read_raw_table
from recs_desktop.preprocessing.setup.estimate_sources import initialize_end_uses
from recs_desktop.reporting.registry import TABLE_REGISTRY, get_rated_table
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.specification import Specification
from tests.utility_survey import simulate_utility

ESTIMATE_SOURCES = ("ownership", "engineering")


def compare_with_truth(seed, estimate_source, directory):
    """Compare the primary model's use per owner with the true value, in one row for each end use."""
    utility = simulate_utility(seed)
    workbook, billing = utility.write_files(directory)
    schema = utility.build_schema(billing)
    fuel, questions = initialize_end_uses(
        estimate_source, read_raw_table(workbook, schema), schema, schema.fuels[0]
    )
    data = study.load(workbook, replace(schema, fuels=(fuel,), questions=questions))
    run = study.run_study(data.datasets, Specification(layout=data.layout))
    table = get_rated_table(TABLE_REGISTRY["appliances"], TableContext(run, fuel.name)).data
    primary_rows = table[table["method"] == table["method"].iloc[0]].set_index("label")
    truth = pd.Series(utility.compute_true_uec(estimate_source))
    actual = primary_rows.loc[truth.index]
    return pd.DataFrame(
        {
            "covered": (actual["per_owner_lower_95"] <= truth) & (truth <= actual["per_owner_upper_95"]),
            "error": (actual["per_owner"] / truth - 1).abs(),
            "half_width": (actual["per_owner_upper_95"] - actual["per_owner_lower_95"]) / 2 / truth,
            "converged": run.converged,
        }
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--surveys", type=int, default=20)
    parser.add_argument("--routes", nargs="+", choices=ESTIMATE_SOURCES, default=ESTIMATE_SOURCES)
    arguments = parser.parse_args()
    for estimate_source in arguments.routes:
        with tempfile.TemporaryDirectory() as directory:
            rows = pd.concat(
                compare_with_truth(seed, estimate_source, Path(directory))
                for seed in range(1, arguments.surveys + 1)
            )
        print(rows.groupby(level=0, sort=False).mean().round(2).to_string())
        is_covered = rows["covered"]
        medians = rows[["error", "half_width"]].median()
        print(
            f"{estimate_source}: {is_covered.sum()} of {len(rows)} intervals ({is_covered.mean():.1%}) "
            "cover the true value."
        )
        print(f"Median error {medians['error']:.1%}, half-width {medians['half_width']:.1%}.\n", flush=True)


if __name__ == "__main__":
    main()
