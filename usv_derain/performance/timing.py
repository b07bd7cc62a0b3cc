"""Interleaved timing, so that load or throttling affects all candidates equally."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

Row = dict[str, Any]
MIN_ROUNDS = 2
# Idle thread pools spin briefly and slow the next candidate, so the first call of each batch is discarded.
CALLS_PER_BATCH = 4


def time_interleaved(
    candidates: Mapping[str, Callable[[int], object]], duration_sec: float, calls_per_batch: int = CALLS_PER_BATCH
) -> Row:
    """Call each candidate with 0, 1, 2 and so on. Return the median and p99 of each, in milliseconds."""
    samples_ms: dict[str, list[float]] = {name: [] for name in candidates}
    round_index, deadline = 0, time.perf_counter() + duration_sec
    while round_index < MIN_ROUNDS or time.perf_counter() < deadline:
        for name, function in candidates.items():
            for index in range(calls_per_batch):
                start_time = time.perf_counter()
                function(round_index * calls_per_batch + index)
                if index or (round_index and calls_per_batch == 1):
                    samples_ms[name].append(1e3 * (time.perf_counter() - start_time))
        round_index += 1
    return {
        name: {"median": float(np.median(samples)), "p99": float(np.quantile(samples, 0.99)), "samples": len(samples)}
        for name, samples in samples_ms.items()
    }


def divide_timings(row: Row, frame_count: int) -> Row:
    return {
        name: timing | {key: timing[key] / frame_count for key in ("median", "p99")} for name, timing in row.items()
    }
