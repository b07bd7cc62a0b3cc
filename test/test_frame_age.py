"""The classification of frame ages over long runs."""

import pytest

from usv_derain.messages.cdr import OK, WARN
from usv_derain.ros.frame_age import FrameAgeMonitor

START_SEC = 1e9


@pytest.mark.parametrize(
    ("get_stamp", "times", "expected"),
    [
        (lambda t: START_SEC + t - 0.05, range(10), None),
        (lambda t: 0, range(10), None),
        (lambda t: START_SEC + t * (1 - 5e-5), range(0, 12_000, 1), None),
        (lambda t: START_SEC + t + 5, range(10), (OK, "5.0 s ahead of")),
        (lambda t: START_SEC + t - 3, range(10), (WARN, "3.0 s behind")),
        (lambda t: 50 + t * (1 - 5e-5), range(100_000), (OK, "constant clock offset")),
        (lambda t: 50 + t % 4, range(11), (OK, "constant clock offset")),
        (lambda t: 50 + (t if t < 5 else t - 20), [*range(5), *range(25, 30)], (OK, "constant clock offset")),
        (lambda t: 50 + 0.7 * t, range(10), (WARN, "backlog")),
        (lambda t: 50 + 0.7 * t, range(0, 30, 3), (WARN, "backlog")),
        (lambda t: 50 + max(0.7 * t, t - 3), range(60), (WARN, "backlog")),
    ],
    ids=[
        "fresh",
        "unset",
        "drift",
        "ahead",
        "delayed",
        "offset-drift",
        "looping",
        "paused",
        "backlog",
        "slow-camera",
        "full-queue",
    ],
)
def test_age_is_classified(get_stamp, times, expected):
    monitor = FrameAgeMonitor()
    for time_sec in times:
        monitor.add_frame(get_stamp(time_sec), START_SEC + time_sec)
    problem = monitor.get_problem()
    assert problem is None if expected is None else problem[0] == expected[0] and expected[1] in problem[1]
