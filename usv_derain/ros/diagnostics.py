"""One camera's frame counters and its status for /diagnostics."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np

from usv_derain.camera_processor import format_frame_status, format_weather
from usv_derain.core.settings import NodeSettings
from usv_derain.messages.cdr import ERROR, OK, WARN
from usv_derain.pipeline.result import Result
from usv_derain.ros.frame_age import FrameAgeMonitor

OUTCOMES = ("processed", "dropped", "bad")
# The stall timeout, as a multiple of `silence_sec`.
STALL_TIMEOUT_FACTOR = 5


def _list_frame_problems(result: Result) -> dict[str, tuple[int, str]]:
    problems = {stage: (WARN, f"{stage} failed and is skipped: {reason}") for stage, reason in result.failures.items()}
    if result.degraded:
        problems["degraded"] = WARN, f"degraded: {result.degraded}"
    if result.blind:
        problems["blind"] = ERROR, f"blind: {result.blind}"
    return problems


class CameraDiagnostics:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()
        self._counts_at_last_report: Counter[str] = Counter()
        self._latencies_ms: list[float] = []
        self._age_monitor, self._lens_obscured = FrameAgeMonitor(), 0.0
        # These stay in effect until the next frame, which a slow camera may not send within one report.
        self._frame_problems: dict[str, tuple[int, str]] = {}
        self._problems: dict[str, tuple[int, str]] = {}
        self._arrival_time = self._completion_time = self._report_time = time.monotonic()
        self._frame_values: dict[str, str] = {}
        self._is_weather_stale = True

    def record_arrival(self, replaced_pending_frame: bool) -> None:
        with self._lock:
            self._arrival_time = time.monotonic()
            if self._count_pending() == 0:
                self._completion_time = self._arrival_time
            self._counts.update(received=1, dropped=int(replaced_pending_frame))

    def record_result(self, result: Result, latency_ms: float, stamp_sec: float, arrival_clock_sec: float) -> None:
        values = format_frame_status(result)
        if self._is_weather_stale:  # once per report, because with the gate off it costs a measurement
            self._is_weather_stale = False
            values |= format_weather(result)
        with self._lock:
            self._counts["processed"] += 1
            self._completion_time, self._frame_values = time.monotonic(), self._frame_values | values
            self._latencies_ms.append(latency_ms)
            self._age_monitor.add_frame(stamp_sec, arrival_clock_sec)
            self._lens_obscured = result.lens_obscured
            self._frame_problems = _list_frame_problems(result)
            self._problems |= self._frame_problems

    def record_bad_frame(self, level: int, reason: str) -> None:
        with self._lock:
            self._counts["bad"] += 1
            self._completion_time, self._problems["bad"] = time.monotonic(), (level, reason)

    def record_warning(self, reason: str) -> None:
        with self._lock:
            self._problems[reason] = WARN, reason

    def create_report(
        self, limits: NodeSettings, diagnose_no_frames: Callable[[], str], warnings: Iterable[str]
    ) -> tuple[int, str, dict[str, object]]:
        """Return the level, summary and values for the period since the previous report."""
        with self._lock:
            now, counts, pending_count = time.monotonic(), self._counts.copy(), self._count_pending()
            recent, period_sec = counts - self._counts_at_last_report, now - self._report_time
            latencies_ms, problems = self._latencies_ms, list(self._problems.values())
            self._counts_at_last_report, self._report_time, self._is_weather_stale = counts, now, True
            self._latencies_ms, self._problems = [], {}
            age_ms, age_problem = 1e3 * self._age_monitor.age_sec, self._age_monitor.get_problem()
            problems += () if latencies_ms else self._frame_problems.values()
        problems += [*((WARN, text) for text in warnings), *filter(None, [age_problem])]
        if self._lens_obscured > limits.lens_warn_share:
            problems.append((WARN, f"drops or dirt on the lens obscure {self._lens_obscured:.0%} of the view"))
        if now - self._arrival_time > limits.silence_sec:
            problems.append((ERROR, f"no frames: {diagnose_no_frames()}"))
        elif not counts["received"]:
            problems.append((WARN, "waiting for the first frame"))
        if pending_count and now - self._completion_time > STALL_TIMEOUT_FACTOR * limits.silence_sec:
            problems.append((ERROR, "stalled: frames arrive, but none is finished"))
        if recent["bad"] and not recent["processed"]:
            problems.append((ERROR, "no usable frames"))
        if recent["dropped"] > limits.drop_warn_share * recent["received"]:
            problems.append((WARN, f"dropped {recent['dropped']} of {recent['received']} frames"))
        median_ms, max_ms = np.quantile(latencies_ms, (0.5, 1)) if latencies_ms else (np.nan, np.nan)
        if max_ms > limits.latency_warn_ms:
            problems.append((WARN, f"high latency: {max_ms:.0f} ms"))
        values: dict[str, object] = {
            **{name: counts[name] for name in ("received", *OUTCOMES)},
            "in_progress": pending_count,
            "input_hz": f"{recent['received'] / period_sec:.1f}",
            "output_hz": f"{recent['processed'] / period_sec:.1f}",
            "latency_ms": f"{median_ms:.1f}",
            "worst_latency_ms": f"{max_ms:.1f}",
            "frame_age_ms": f"{age_ms:.1f}",
            "detection_age_ms": f"{age_ms + latencies_ms[-1] if latencies_ms else np.nan:.1f}",
            **self._frame_values,
        }
        problems.sort(key=lambda problem: -problem[0])
        return problems[0][0] if problems else OK, "; ".join(reason for _, reason in problems) or "ok", values

    def _count_pending(self) -> int:
        return self._counts["received"] - sum(self._counts[name] for name in OUTCOMES)
