"""OpenDSM's billing or daily model for each home. `caltrack.py` runs this with another Python.

    python caltrack_peer.py JOBS.json RESULTS.json

A job has `first_day`, daily `temperatures` in °F, and the `bills` to fit as (start, end, amount), in days
since 1970. Its result has each day's predicted use, heating and cooling, and the seconds of CPU that reading
the bills and fitting took. If every bill is one day long, the daily model is used.
"""

import json
import logging
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from opendsm.eemeter import BillingBaselineData, BillingModel, DailyBaselineData, DailyModel

MIN_BILL_DAYS = 25
"""CalTRACK 2.2.3.4 drops shorter ones as off-cycle reads."""


def fit_job(job):
    first = job["first_day"]
    temperatures = job["temperatures"]
    days = pd.date_range(pd.Timestamp(first, unit="D", tz="UTC"), periods=len(temperatures), freq="D")
    use = np.full(len(days), np.nan)
    is_daily = all(end - start == 1 for start, end, _ in job["bills"])
    for start, end, amount in job["bills"]:
        if is_daily or end - start >= MIN_BILL_DAYS:
            use[start - first : end - first] = amount / (end - start)
    start_time = time.process_time()
    frame = pd.DataFrame({"temperature": temperatures, "observed": use}, days)
    if is_daily:
        data = DailyBaselineData(frame, is_electricity_data=False)
    else:
        # OpenDSM stretches a bill over a missing one after it, which would be unfair to it. So it reads
        # regular placeholders, and then gets the bills spread over their own days, as it spreads them itself.
        placeholders = np.where(np.arange(len(days)) % 30 == 0, 1.0, np.nan)
        data = BillingBaselineData(frame.assign(observed=placeholders), is_electricity_data=False)
    data._df["observed"] = frame["observed"]
    data._df["temperature"] = frame["temperature"]
    model = (DailyModel() if is_daily else BillingModel()).fit(data, ignore_disqualification=True)
    seconds = time.process_time() - start_time
    data._df["observed"] = 1.0
    prediction = model.predict(data, ignore_disqualification=True).reindex(days)
    return {"seconds": seconds} | {
        key: prediction[key].tolist() for key in ("predicted", "heating_load", "cooling_load")
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable()
    jobs = json.loads(Path(sys.argv[1]).read_text())
    fit_job(jobs[0])  # The first fit compiles, and is not timed.
    Path(sys.argv[2]).write_text(json.dumps(list(map(fit_job, jobs))))
