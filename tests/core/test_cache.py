import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from recs_desktop.core.cache import get_or_compute, memoize_on_instance
from recs_desktop.core.progress import Cancelled, Progress


class Owner:
    pass


def test_the_cache_key_includes_keywords_except_progress():
    calls = []

    @memoize_on_instance
    def compute_double(owner, *, value, progress):
        calls.append(value)
        return 2 * value

    owner = Owner()
    assert [compute_double(owner, value=value, progress=Progress()) for value in (1, 2, 1)] == [2, 4, 2]
    assert calls == [1, 2]


def test_threads_share_one_computation_and_a_waiting_one_can_be_cancelled():
    cache = {}
    calls = []
    started = threading.Event()
    may_finish = threading.Event()
    cancelled_progress = Progress()

    def compute_slowly():
        calls.append(1)
        started.set()
        return may_finish.wait(30)

    with ThreadPoolExecutor(3) as pool:
        first = pool.submit(get_or_compute, cache, "key", compute_slowly)
        started.wait(30)
        second, third = (
            pool.submit(get_or_compute, cache, "key", compute_slowly, progress)
            for progress in (Progress(), cancelled_progress)
        )
        cancelled_progress.cancelled.set()
        assert isinstance(third.exception(), Cancelled)
        may_finish.set()
    assert (first.result(), second.result(), calls) == (True, True, [1])


def test_a_failed_computation_is_tried_again():
    cache = {}
    with pytest.raises(ZeroDivisionError):
        get_or_compute(cache, "key", lambda: 1 / 0)
    assert get_or_compute(cache, "key", lambda: 3) == 3
