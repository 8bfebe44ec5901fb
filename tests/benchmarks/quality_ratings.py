"""The default quality ratings of clean simulated surveys: python -m tests.benchmarks.quality_ratings"""

from collections import Counter

import numpy as np

import recs_desktop as recs
from recs_desktop.datasets.simulated.annual import simulate_survey

SURVEY_COUNT = 100
MAX_FAILED = 2
FIRST_SEED = 41_000


def main():
    levels = Counter()
    for seed, home_count in enumerate(np.geomspace(500, 5686, SURVEY_COUNT).round().astype(int), FIRST_SEED):
        scenario = ("mixed", "usage", "reporting")[seed % 3]
        end_uses = (25, 8)[seed % 2]
        rating = recs.fit(
            simulate_survey(
                home_count, scenario, seed, end_uses, replicate_count=16, includes_truth=False
            ).frame
        ).trust()
        levels[rating.level] += 1
        print(
            home_count,
            end_uses,
            scenario,
            rating.level,
            *(reason.step for reason in rating.reasons),
            flush=True,
        )
    print(dict(levels))
    return levels["unsound"] > MAX_FAILED


if __name__ == "__main__":
    raise SystemExit(main())
