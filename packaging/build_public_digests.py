"""Write resources/public_row_digests.npz from EIA's public files, which are given as arguments.

Give every version of every file that is to be exempt from disclosure control: the output is replaced.
"""

import sys
from pathlib import Path

import numpy as np

from recs_desktop.core.files import get_resource_path
from recs_desktop.io.public.digests import DIGEST_FILE, compute_row_digests
from recs_desktop.io.public.identification import identify_survey_by_columns
from recs_desktop.io.reading import read_raw_table
from recs_desktop.schema.data_schema import DataSchema


def write_digests(paths: list[Path]) -> None:
    digests = {}
    for path in paths:
        frame = read_raw_table(path, DataSchema()).frame
        if (survey := identify_survey_by_columns(frame.columns)) is None:
            raise SystemExit(f"{path} does not have the columns of a public survey.")
        rows = compute_row_digests(frame)
        digests[survey.key] = np.union1d(digests.get(survey.key, rows), rows)
    np.savez(get_resource_path("resources") / DIGEST_FILE, allow_pickle=False, **digests)


if __name__ == "__main__":
    write_digests([Path(argument) for argument in sys.argv[1:]])
