import threading
import time

import pytest

from cortexrun.support.threads import in_threads


@pytest.fixture(autouse=True)
def _three_threads(monkeypatch):
    monkeypatch.setattr("cortexrun.support.threads.torch.get_num_threads", lambda: 3)


def test_items_run_side_by_side_and_come_back_in_order():
    meeting = threading.Barrier(3, timeout=30)

    def square(number):
        meeting.wait()
        return number**2

    assert in_threads(square, range(6), "Squaring") == [0, 1, 4, 9, 16, 25]


def test_the_first_failure_is_raised_and_the_rest_are_not_started():
    started = []

    def fail(number):
        started.append(number)
        time.sleep(0.05 if number == 0 else 0.01)
        raise ValueError(f"item {number}")

    with pytest.raises(ValueError, match="item 0"):
        in_threads(fail, range(10_000), "Failing")
    assert len(started) < 10_000
