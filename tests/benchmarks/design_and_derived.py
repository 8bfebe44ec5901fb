"""What strata, clusters and derived columns add to a command's time, on simulated homes.

python -m tests.benchmarks.design_and_derived [HOMES...]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from recs_desktop.datasets.simulated.annual import simulate_survey
from tests.benchmarks.measuring import measure_process, print_table

FORMULAS = "\n".join(f'x{k} = "x{k} * (1.1 if TYPEHUQ in (2, 3) else 0.9)"' for k in range(1, 26))
SPECIFICATIONS = {
    "Neither": "",
    "Strata, clusters and correction": '[layout]\nstrata = "DIVISION"\nclusters = "block"\npopulation = "f"',
    "25 formulas and bands": f'[layout.derived]\n{FORMULAS}\nsize = {{ column = "y", bands = [5e3, 1e4] }}',
}


def measure_commands(homes, folder):
    frame = simulate_survey(homes, seed=1).frame.filter(regex="^(?!BRRWT)")
    frame.assign(block=np.arange(homes) % (homes // 30), f=0.01).to_parquet(folder / "homes.parquet")
    for name, text in SPECIFICATIONS.items():
        (folder / "spec.toml").write_text(text)
        common = (folder / "homes.parquet", "--spec", folder / "spec.toml", "--by", "TYPEHUQ")
        totals = measure_process("recs_desktop", "totals", common[0], "y", *common[1:])
        run = measure_process(
            "recs_desktop", "run", *common, "--models", "II", "--no-figures", "--out", folder / "out"
        )
        yield name, f"{homes:,}", f"{totals.seconds:.2f}", f"{run.seconds:.2f}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sizes = list(map(int, sys.argv[1:])) or [900, 60_000]
        rows = [row for homes in sizes for row in measure_commands(homes, Path(folder))]
    print_table("The design and derived columns", ["With", "Homes", "totals (s)", "run, Model II (s)"], rows)
