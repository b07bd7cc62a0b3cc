"""Per-frame stage timings and failures."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from usv_derain.inference.protocol import RunContext

log = logging.getLogger(__name__)


class StageTimer:
    """`logged_stages` belongs to the camera, so that each stage's failure is logged once."""

    def __init__(self, context: RunContext, logged_stages: set[str]) -> None:
        self.context, self._logged_stages = context, logged_stages
        self.timings_ms: dict[str, float] = {}
        self.failures: dict[str, str] = {}

    @contextmanager
    def measure_stage(self, stage: str) -> Iterator[None]:
        """Add the block's duration, without the time spent waiting for compilation, to the stage's timing."""
        start_sec = self._read_clock()
        try:
            yield
        finally:
            self.timings_ms[stage] = self.timings_ms.get(stage, 0) + 1e3 * (self._read_clock() - start_sec)

    @contextmanager
    def run_optional_stage(self, stage: str) -> Iterator[None]:
        """Measure the block, and record an exception as a failure instead of raising it."""
        try:
            with self.measure_stage(stage):
                yield
        except Exception as error:
            self.record_failure(stage, error)

    def record_failure(self, stage: str, error: Exception) -> None:
        self.failures[stage] = f"{type(error).__name__}: {error}"
        if stage not in self._logged_stages:
            self._logged_stages.add(stage)
            log.warning("%s failed and is skipped: %s", stage, self.failures[stage])

    def _read_clock(self) -> float:
        return time.perf_counter() - self.context.compile_wait_sec
