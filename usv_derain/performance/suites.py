"""The benchmark suites. Each yields rows, in which the key "ours" is the pipeline and "plain" the baseline."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from usv_derain.core.frames import Bgr, Size
from usv_derain.core.options import replace_options
from usv_derain.core.settings import Settings
from usv_derain.networks.weights_file import read_weights
from usv_derain.performance.arithmetic import count_giga_macs, measure_peak_giga_macs
from usv_derain.performance.baseline import BaselinePipeline
from usv_derain.performance.contacts import create_contact_cases
from usv_derain.performance.timing import Row, divide_timings, time_interleaved
from usv_derain.pipeline.detectors import is_ultralytics_model
from usv_derain.pipeline.models import Models
from usv_derain.pipeline.pipeline import Pipeline
from usv_derain.recordings.reader import open_recording
from usv_derain.recordings.videos import open_video_writer
from usv_derain.synthetic.seascape import DEMO_WEATHER, SyntheticRecording
from usv_derain.synthetic.weather import SyntheticWeather
from usv_derain.tools.demo import write_synthetic_bag
from usv_derain.tools.destination import Destination
from usv_derain.tools.process import CameraInput, process_recording

FPS = 30
RENDERED_FRAME_COUNT = 4
RECORDED_FRAME_COUNT = 20


class BenchmarkSuites:
    """The method `time_<suite>` runs each suite that `--suites` can name."""

    def __init__(self, settings: Settings, duration_sec: float) -> None:
        self.models, self._duration_sec = Models(settings), duration_sec
        self._device = self.models.backend.device
        self.settings = replace_options(settings, derain_model=self.models.derain_model)
        self.peak_giga_macs = measure_peak_giga_macs(self._device)
        self.models.load_stages(settings.stages)

    def time_python(self, size: Size) -> Iterator[Row]:
        frames, all_stages = render_frames(size), self.settings.stages
        for stages in dict.fromkeys((*((stage,) for stage in all_stages), all_stages)):
            timings = self._time_pipelines(self._create_candidates(stages=stages), frames)
            giga_macs = sum(self._count_giga_macs(stage, size) for stage in stages)
            floor_ms = 1e3 * giga_macs / self.peak_giga_macs
            yield {"case": "+".join(stages), **timings, "gmac": giga_macs, "floor_ms": floor_ms}

    def time_gate(self, size: Size) -> Iterator[Row]:
        pipelines = {"ours": self._create_pipeline(gate=True), "detector alone": self._create_pipeline(stages="detect")}
        frames = render_frames(size, SyntheticWeather("both", 0))
        yield {"case": "clear, gate on", **self._time_pipelines(pipelines, frames)}

    def time_contacts(self, size: Size) -> Iterator[Row]:
        for case, run_frame in create_contact_cases(self._create_pipeline(), size).items():
            yield {"case": case, **time_interleaved({"ours": run_frame}, self._duration_sec, calls_per_batch=30)}

    def time_process(self, size: Size) -> Iterator[Row]:
        recording, pipelines = SyntheticRecording(RECORDED_FRAME_COUNT, size, fps=FPS), self._create_candidates()
        with tempfile.TemporaryDirectory() as directory:
            write_synthetic_bag(recording, Path(directory, "bag"))
            with open_video_writer(Path(directory, "video.mp4"), FPS) as write_frame:
                for frame in recording.read_frames():
                    write_frame(np.asarray(frame.bgr), frame.stamp_ns)

            def process_file(file_name: str, pipeline: Pipeline, _: int) -> None:
                destination = Destination(Path(directory, f"out-{file_name}"))
                process_recording(
                    [CameraInput(open_recording(Path(directory, file_name)), pipeline)], destination, False
                )

            for file_name in ("video.mp4", "bag"):
                candidates = {name: partial(process_file, file_name, pipeline) for name, pipeline in pipelines.items()}
                timings = time_interleaved(candidates, self._duration_sec, calls_per_batch=1)
                yield {"case": f"{Path(file_name).stem}, a frame", **divide_timings(timings, RECORDED_FRAME_COUNT)}

    def time_node(self, size: Size) -> Iterator[Row]:
        from usv_derain.performance.node_harness import open_harness

        frames, pipeline = render_frames(size), self._create_pipeline()
        for camera_count in (1, 4):
            with open_harness(camera_count) as harness:
                candidates = {
                    "ours": harness.start_perception_node(self.settings).prepare_round_trip(frames, FPS),
                    "plain": harness.start_baseline_node(self.settings).prepare_round_trip(frames, FPS),
                }
                if camera_count == 1:
                    candidates["bare hop"] = harness.start_baseline_node(None).prepare_round_trip(frames, FPS)
                    candidates["python, to detections"] = partial(_run_frame, pipeline.begin, frames)
                case = f"{camera_count} camera{'s' * (camera_count > 1)}, to detections"
                yield {"case": case, **time_interleaved(candidates, 3 * self._duration_sec)}

    def time_start(self, size: Size) -> Iterator[Row]:
        with tempfile.TemporaryDirectory() as directory:
            np.save(Path(directory, "frame.npy"), render_frames(size)[0])
            for case in ("cold", "cached"):
                timings = {name: self._time_first_detection(name, directory) for name in ("ours", "plain")}
                yield {"case": f"{case}, to first detection", **timings}

    def _create_pipeline(self, **changes: Any) -> Pipeline:
        return Pipeline(models=self.models, allow_fallback=False, **changes)

    def _create_candidates(self, **changes: Any) -> dict[str, Any]:
        return {
            "ours": self._create_pipeline(**changes),
            "plain": BaselinePipeline(replace_options(self.settings, **changes), self._device),
        }

    def _time_pipelines(self, pipelines: dict[str, Any], frames: list[Bgr]) -> Row:
        candidates = {name: partial(_run_frame, pipeline, frames) for name, pipeline in pipelines.items()}
        return time_interleaved(candidates, self._duration_sec)

    def _time_first_detection(self, candidate: str, directory: str) -> Row:
        arguments = [candidate, self.settings.model_dump_json(), self._device, f"{directory}/frame.npy"]
        command = [sys.executable, "-m", "usv_derain.performance.startup", *arguments]
        start_time = time.time()
        output = subprocess.check_output(command, env=os.environ | {"XDG_CACHE_HOME": directory})
        metrics = json.loads(output.splitlines()[-1])
        return {"median": 1e3 * (metrics.pop("detection_time") - start_time), "samples": 1, **metrics}

    def _count_giga_macs(self, stage: str, size: Size) -> float:
        name = getattr(self.settings, "detector_model" if stage == "detect" else f"{stage}_model")
        if is_ultralytics_model(name):
            return 0
        weights = read_weights(name)
        return count_giga_macs(weights.architecture, weights.options, size, self.settings.get_whole_frame_size())


def render_frames(size: Size, weather: SyntheticWeather = DEMO_WEATHER) -> list[Bgr]:
    return [
        np.asarray(frame.bgr) for frame in SyntheticRecording(RENDERED_FRAME_COUNT, size, weather, FPS).read_frames()
    ]


def _run_frame(pipeline: Callable[[Bgr, float], object], frames: list[Bgr], index: int) -> object:
    return pipeline(frames[index % len(frames)], index / FPS)
