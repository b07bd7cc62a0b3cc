"""A round-robin queue that holds the newest frame of each camera, for one worker thread."""

import threading
from collections.abc import Callable, Hashable


class FrameWorker:
    def __init__(self) -> None:
        # In order of first arrival. A newer job replaces its camera's pending job and keeps that position.
        self._jobs: dict[Hashable, Callable[[], None]] = {}
        self._condition = threading.Condition()
        self._is_stopping = False

    def submit_job(self, camera: Hashable, job: Callable[[], None], on_submit: Callable[[bool], None]) -> None:
        """`on_submit` is called before the job can start, with True if the job replaced a pending one."""
        with self._condition:
            on_submit(camera in self._jobs)
            self._jobs[camera] = job
            self._condition.notify()

    def run_jobs(self) -> None:
        while True:
            with self._condition:
                self._condition.wait_for(lambda: self._jobs or self._is_stopping)
                if self._is_stopping:
                    return
                job = self._jobs.pop(next(iter(self._jobs)))
            job()

    def request_stop(self) -> None:
        with self._condition:
            self._is_stopping = True
            self._condition.notify()
