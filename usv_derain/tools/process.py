"""`usv-derain process`: run the pipeline on a recording, and write images, a video, a bag or detections."""

import json
import logging
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from usv_derain.bag_replay import ReplayStep, process_frames, read_steps, replay_bag
from usv_derain.camera_processor import CameraProcessor
from usv_derain.contact_processor import ContactProcessor
from usv_derain.core.errors import RecordingError
from usv_derain.core.frames import Bgr
from usv_derain.core.output_checks import OUTPUT_MARKER
from usv_derain.core.output_files import atomic_write
from usv_derain.core.progress import create_progress_bar
from usv_derain.geometry.drawing import draw_detections
from usv_derain.pipeline.pipeline import Pipeline
from usv_derain.recordings.bag import open_bag
from usv_derain.recordings.bag_camera import BagCamera
from usv_derain.recordings.bag_writer import open_bag_writer
from usv_derain.recordings.images import IMAGE_SUFFIXES, write_image
from usv_derain.recordings.reader import ImageFiles
from usv_derain.recordings.recording import Frame, Recording
from usv_derain.tools.bag_output import BagOutput
from usv_derain.tools.destination import WRITABLE_VIDEO_SUFFIXES, Destination

log = logging.getLogger(__name__)

DEFAULT_FPS = 10
RECORDED_FIELDS = ("blind", "degraded", "lens_obscured", "searched", "applied")


class CameraInput(NamedTuple):
    recording: Recording
    pipeline: Pipeline
    name: str = ""


def process_recording(
    inputs: Sequence[CameraInput], destination: Destination, show_progress: bool = True
) -> Counter[str]:
    """Return the counts of frames, detections, contacts and failures. Several `inputs` are cameras of one bag."""
    recording = inputs[0].recording
    with ExitStack() as stack, create_progress_bar(show_progress) as progress_bar:
        detections_file = None
        if destination.detections_path:
            temp_path = stack.enter_context(atomic_write(destination.detections_path))
            detections_file = stack.enter_context(temp_path.open("w", encoding="utf-8"))
        task_id = progress_bar.add_task(
            "processing", total=sum(each.recording.selected_count or 0 for each in inputs) or None
        )
        cameras = {
            (topic := getattr(each.recording, "topic", "")): CameraProcessor(
                each.pipeline, topic, each.name, destination.draw_boxes
            )
            for each in inputs
        }
        job = ProcessingJob(recording, destination, cameras, detections_file, lambda: progress_bar.advance(task_id))
        if destination.path is None:
            job.write_detections()
        elif destination.path.suffix.lower() in WRITABLE_VIDEO_SUFFIXES:
            job.write_video(destination.path)
        elif isinstance(recording, BagCamera):
            job.write_bag(destination.path)
        else:
            job.write_images(destination.path)
    for note in recording.notes:
        log.warning("%s", note)
    return job.counts


@dataclass
class ProcessingJob:
    recording: Recording
    destination: Destination
    cameras: dict[str, CameraProcessor]  # by topic
    detections_file: TextIO | None
    advance_progress: Callable[[], None]
    counts: Counter[str] = field(default_factory=Counter)

    def write_detections(self) -> None:
        deque(self._record_steps(process_frames(self._read_steps(), fields=["weather"])), maxlen=0)

    def write_images(self, path: Path) -> None:
        recording = self.recording
        is_inside_input = path.resolve().is_relative_to(recording.path.resolve())
        if isinstance(recording, ImageFiles):
            recording.exclude_directory(path)
        with atomic_write(path) as temp_path:
            if is_inside_input:
                temp_path.mkdir()
                (temp_path / OUTPUT_MARKER).touch()
            for frame, image in self._restore_images():
                name = frame.name if isinstance(recording, ImageFiles) else f"{frame.name}.png"
                write_image(temp_path if path.suffix.lower() in IMAGE_SUFFIXES else temp_path / name, image)

    def write_video(self, path: Path) -> None:
        from usv_derain.recordings.videos import open_video_writer

        fps = self.recording.selected_fps or DEFAULT_FPS
        with atomic_write(path) as temp_path, open_video_writer(temp_path, fps) as write_frame:
            for frame, image in self._restore_images():
                write_frame(image, frame.stamp_ns)

    def write_bag(self, path: Path) -> None:
        contacts, contact_ids = ContactProcessor(), set[str]()
        with open_bag(self.recording.path) as bag, open_bag_writer(path) as writer:
            output = BagOutput(bag, writer, self.destination.namespace, self.cameras.values())
            steps = replay_bag(bag, self.cameras, contacts, self.recording.frame_range, fields=["weather", "image"])
            for step in self._record_steps(steps):
                output.write_step(step)
                contact_ids.update(*(each.contacts.ids for each in step.contacts))
                if step.camera and step.processed and step.camera.camera_info_error:
                    self.counts[f"frames with {step.camera.camera_info_error}"] += 1
        self.counts.update({"contacts": len(contact_ids)} if contact_ids else {})
        for camera, queue in contacts.queues.items():
            if queue.failure_count and (camera.camera_info or contacts.transforms) and not camera.camera_info_error:
                self.counts[f"frames without contacts ({queue.last_error})"] += queue.failure_count

    def _read_steps(self) -> Iterator[ReplayStep]:
        """Yield a step for each frame of each camera."""
        if isinstance(self.recording, BagCamera):
            with open_bag(self.recording.path) as bag:
                yield from read_steps(bag, self.cameras, self.recording.frame_range, include_other_topics=False)
        else:
            yield from (ReplayStep(None, self.cameras[""], frame) for frame in self.recording.read_frames())

    def _restore_images(self) -> Iterator[tuple[Frame, Bgr]]:
        fields = ["weather", "image"] if self.detections_file else ["image"]
        for step in self._record_steps(process_frames(self._read_steps(), fields)):
            if step.frame and step.processed:
                image, detections = step.processed.result.image, step.processed.result.detections
                yield step.frame, draw_detections(image, detections) if self.destination.draw_boxes else image

    def _record_steps(self, steps: Iterable[ReplayStep]) -> Iterator[ReplayStep]:
        last_error = self.recording.frame_range.describe_empty_selection()
        for step in steps:
            if step.frame and step.camera:
                self._record_frame(step, step.frame, step.camera.name)
                last_error = step.frame.error
            yield step
        if not self.counts["frames"]:
            raise RecordingError(f"{self.recording.path}: no frame could be read; {last_error}")

    def _record_frame(self, step: ReplayStep, frame: Frame, camera_name: str) -> None:
        self.advance_progress()
        if step.processed is None:
            log.warning("skipped %s", frame.error)
            self.counts["skipped"] += 1
            return
        result = step.processed.result
        self.counts.update(frames=1, detections=len(result.detections))
        self.counts.update({"derain": "derained", "dehaze": "dehazed"}[stage] for stage in result.applied)
        self.counts.update([f"blind ({result.blind})"] if result.blind else [])
        self.counts.update([f"degraded ({result.degraded})"] if result.degraded else [])
        self.counts.update(f"with {stage} failing" for stage in result.failures)
        if self.detections_file:
            record: dict[str, Any] = {"camera": camera_name} if camera_name else {}
            record |= {"frame": frame.name, "stamp_ns": frame.stamp_ns}
            record |= {name: getattr(result, name) for name in RECORDED_FIELDS} | {"weather": asdict(result.weather)}
            print(json.dumps(record | {"detections": list(map(asdict, result.detections))}), file=self.detections_file)
