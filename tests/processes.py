"""Child processes for tests. Every wait has a timeout, and no child outlives its test."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil

TIMEOUT_SECONDS = 300


@contextmanager
def start_python(script, *arguments, **options):
    """Run `script` with its standard output piped, and kill it on exit."""
    child = subprocess.Popen([sys.executable, "-c", script, *arguments], stdout=subprocess.PIPE, **options)
    try:
        yield child
    finally:
        child.kill()
        child.wait(TIMEOUT_SECONDS)
        child.stdout.close()


def read_line(child):
    """The next line of `child`'s standard output. Kills the child and raises TimeoutError if none comes."""
    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(child.stdout.readline).result(TIMEOUT_SECONDS)
        except TimeoutError:
            child.kill()
            raise


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until_ended(processes):
    """Wait for psutil processes that are not children of this one. A zombie counts as ended."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while running := list(filter(is_running, processes)):
        assert time.monotonic() < deadline, f"still running: {running}"
        time.sleep(0.05)
