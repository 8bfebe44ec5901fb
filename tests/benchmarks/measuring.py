"""Measurement of a child process's time, peak memory and output."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass
class Measurement:
    seconds: float
    peak_mb: float
    stdout: str

    @property
    def report(self):
        return json.loads(self.stdout.splitlines()[-1])


def measure_process(module, *arguments, allowed_exit_codes=(0,), cwd=None):
    """Memory is the resident total of the process and its children, read every 50 ms."""
    with (
        tempfile.TemporaryFile("w+") as stdout,
        tempfile.TemporaryFile("w+") as stderr,
        tempfile.TemporaryDirectory() as home,
    ):
        # Each starts with no settings, and is not offered an earlier one's unsaved work.
        env = os.environ | {f"XDG_{kind}_HOME": home for kind in ("CONFIG", "DATA", "STATE")}
        # As the application's entry point does, which the window's benchmark bypasses.
        env = {"OPENBLAS_NUM_THREADS": "1", "PYSIDE6_OPTION_LAZY": "0"} | env
        started = time.perf_counter()
        peak = 0
        child = psutil.Popen(
            [sys.executable, "-m", module, *map(str, arguments)],
            stdout=stdout,
            stderr=stderr,
            env=env,
            cwd=cwd,
        )
        while child.poll() is None:
            with suppress(psutil.Error, subprocess.TimeoutExpired):
                peak = max(
                    peak,
                    sum(process.memory_info().rss for process in (child, *child.children(recursive=True))),
                )
                child.communicate(timeout=0.05)
        seconds = time.perf_counter() - started
        stdout.seek(0), stderr.seek(0)
        if child.returncode not in allowed_exit_codes:
            raise SystemExit(f"{module} {arguments} ended with {child.returncode}:\n{stderr.read()[-3000:]}")
        return Measurement(seconds, peak / 1e6, stdout.read())


def print_table(title, headings, rows):
    lines = [headings, ["---"] + ["--:"] * (len(headings) - 1), *rows]
    print(
        f"\n## {title}\n", *("| " + " | ".join(map(str, line)) + " |" for line in lines), sep="\n", flush=True
    )


def report_thresholds(is_met_by_description):
    """Print whether each threshold is met, and return the exit status."""
    for description, is_met in is_met_by_description.items():
        print("met   " if is_met else "MISSED", description)
    return int(not all(is_met_by_description.values()))
