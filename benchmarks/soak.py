"""Overload a node with four cameras, and check that its memory and latency stay flat and its counters add up."""

import argparse
import time
from typing import Any

import numpy as np
import psutil

from usv_derain import Settings
from usv_derain.cli.benchmark import parse_size
from usv_derain.messages import cdr
from usv_derain.performance.node_harness import open_harness
from usv_derain.performance.suites import render_frames

CAMERA_COUNT = 4
OVERLOAD_FACTOR = 3
# The second and the last tenth of the run are compared. The first tenth is warm-up.
COMPARED_WINDOWS = ((0.1, 0.2), (0.9, 1.0))
MAX_MEMORY_RATIO = 1.05
MAX_LATENCY_RATIO = 1.15


def compute_window_medians(samples: Any, duration_sec: float) -> list[float]:
    times_sec, values = np.array(samples).T
    progress = times_sec / duration_sec
    return [float(np.median(values[(progress > start) & (progress < end)])) for start, end in COMPARED_WINDOWS]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--size", type=parse_size, default="720p")
    arguments = parser.parse_args()
    frames, duration_sec = render_frames(arguments.size), 60 * arguments.minutes
    reports: list[Any] = []
    latency_samples: list[tuple[float, float]] = []
    memory_samples: list[tuple[float, float]] = []

    with open_harness(CAMERA_COUNT) as harness:
        node = harness.start_perception_node(Settings())
        harness.subscribe_topic(cdr.DIAGNOSTICS, "/diagnostics", reports.append)
        run_round_trip, start_time = node.prepare_round_trip(frames, 10), time.monotonic()
        for index in range(10):
            run_round_trip(index)
        rate_hz = OVERLOAD_FACTOR * 10 / (time.monotonic() - start_time)

        process, start_time, sent_count = psutil.Process(node.process.pid), time.monotonic(), 0
        node.on_detections = lambda stamp_ns: latency_samples.append(
            (time.monotonic() - start_time, (time.time_ns() - stamp_ns) / 1e6)
        )
        while (elapsed_sec := time.monotonic() - start_time) < duration_sec:
            if elapsed_sec >= sent_count / rate_hz:
                node.publish_frame(frames[sent_count % len(frames)], time.time_ns())
                memory_samples.append((elapsed_sec, process.memory_info().rss / 1e6))
                sent_count += 1
            harness.executor.spin_once(max(sent_count / rate_hz - (time.monotonic() - start_time), 0))
        final_report_count = len(reports) + 4
        node.wait_until(lambda: len(reports) >= final_report_count)

    early_mb, late_mb = compute_window_medians(memory_samples, duration_sec)
    early_ms, late_ms = compute_window_medians(latency_samples, duration_sec)
    statuses = [{pair.key: pair.value for pair in status.values} for status in reports[-1].status]
    counts = [[int(values[name]) for name in ("received", "processed", "dropped", "bad")] for values in statuses]
    print(f"{CAMERA_COUNT} cameras at {rate_hz:.1f} Hz each for {arguments.minutes:g} minutes")
    checks = {
        f"memory {early_mb:.0f} to {late_mb:.0f} MB": late_mb < early_mb * MAX_MEMORY_RATIO,
        f"latency {early_ms:.0f} to {late_ms:.0f} ms": late_ms < early_ms * MAX_LATENCY_RATIO,
        f"received, processed, dropped, bad: {counts}": all(total == sum(outcomes) for total, *outcomes in counts),
    }
    for description, passed in checks.items():
        print("ok  " if passed else "FAIL", description)
    return int(not all(checks.values()))


if __name__ == "__main__":
    raise SystemExit(main())
