"""The inputs of the scoring loop: images with their ground truth, from a recording or from image pairs."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from usv_derain.core.class_names import is_buoy_name
from usv_derain.core.errors import ConfigurationError, RecordingError
from usv_derain.core.frames import Bgr, get_size
from usv_derain.evaluation.class_mapping import ClassMapping
from usv_derain.evaluation.config import Job
from usv_derain.evaluation.dataset_manifest import ModelLabelIndex
from usv_derain.evaluation.label_files import FrameLabels
from usv_derain.evaluation.labels import LabelSet
from usv_derain.evaluation.methods import MethodFunction, read_detector_classes
from usv_derain.evaluation.targets import open_targets
from usv_derain.evaluation.track_metrics import LabelLinker
from usv_derain.geometry.detections import stack_boxes
from usv_derain.geometry.drawing import downscale_image
from usv_derain.messages.encodings import read_image
from usv_derain.recordings.prefetch import prefetch
from usv_derain.recordings.reader import open_recording
from usv_derain.recordings.recording import Frame
from usv_derain.synthetic.weather import SyntheticWeather

# The `--labels` value that takes the detections on the clear frames as ground truth.
PSEUDO_LABELS = "clear"
# The time step of the synthetic weather between images that have no frame rate.
STILL_IMAGE_INTERVAL_SEC = 0.137
MAX_SKIPPED_FRAME_NOTES = 5


@dataclass(frozen=True)
class Sample:
    name: str
    bgr: Bgr
    stamp_sec: float | None = None
    # In the pixels of `bgr`. None if detection is not scored.
    ground_truth: FrameLabels | None = None
    # The clean image, or None if PSNR and SSIM are not computed.
    target: Bgr | None = None
    # Assigns detections and labels to the scored classes.
    class_mapping: ClassMapping = field(default_factory=ClassMapping)

    def downscale_images(self, max_side: int) -> "Sample":
        """Return a copy whose longer side is at most `max_side`, with the boxes scaled to match."""
        bgr = downscale_image(self.bgr, max_side)
        labels = self.ground_truth
        ground_truth = labels and labels.scale_to_frame(get_size(self.bgr)).scale_to_frame(get_size(bgr))
        target = None if self.target is None else downscale_image(self.target, max_side)
        return replace(self, bgr=bgr, ground_truth=ground_truth, target=target)


def read_image_pairs(pairs: Iterable[tuple[Path, Path]]) -> Iterator[Sample]:
    """Yield a sample for each (degraded, clean) pair of paths."""
    for degraded_path, clean_path in pairs:
        yield Sample(degraded_path.name, read_image(degraded_path), target=read_image(clean_path))


class SampleReader:
    """Reads a job's recording once: pairs each frame with its labels and target, and adds the job's weather."""

    def __init__(self, job: Job, detectors: Sequence[Sequence[str]] = ()) -> None:
        """`detectors` holds the class names of each detector that is scored."""
        self._job, self._linker = job, LabelLinker()
        self.recording = open_recording(job.path, job.config.topic, job.config.fps, job.target, job.frame_range)
        if job.labels and "detect" not in job.settings.stages:
            raise ConfigurationError(
                f"--labels needs the detect stage, but --stages is {','.join(job.settings.stages) or 'none'}"
            )
        self._uses_pseudo_labels = job.labels == PSEUDO_LABELS
        if self._uses_pseudo_labels and not job.weather:
            raise ConfigurationError(f"--labels {PSEUDO_LABELS} needs --weather")
        self._labels, self._class_mapping = None, ClassMapping()
        if self._uses_pseudo_labels:
            # Every class of the detector other than a buoy counts as a ship.
            buoy_names = [name for name in read_detector_classes(job.settings) if is_buoy_name(name)]
            self._class_mapping = ClassMapping.from_label_names(buoy_names)
        elif job.labels:
            self._labels = LabelSet(job.labels, self.recording, job, detectors)
            self._class_mapping = self._labels.class_mapping
        self._find_target = open_targets(job.target, self.recording) if job.target else None
        self._weather = SyntheticWeather(job.weather, job.strength, job.config.seed) if job.weather else None
        self._model_labels = ModelLabelIndex(job.path)
        self._target_count = self.sample_count = self.skipped_count = self.model_labeled_count = 0
        # Complete once `read_samples` is exhausted.
        self.notes: list[str] = []

    def read_samples(
        self, pseudo_labeler: MethodFunction | None = None, on_frame: Callable[[], None] = lambda: None
    ) -> Generator[Sample, None, None]:
        """Yield a sample per readable frame. `--labels clear` requires `pseudo_labeler`.

        Raises `RecordingError` at the end if no frame was readable, or if no label or no target matched.
        """
        with closing(prefetch(self.recording.read_frames())) as frames:
            for frame in frames:
                if frame.bgr is None:
                    self.skipped_count += 1
                    if self.skipped_count <= MAX_SKIPPED_FRAME_NOTES:
                        self.notes.append(f"Skipped {frame.error}")
                else:
                    self.sample_count += 1
                    ground_truth = self._get_ground_truth(frame, frame.bgr, pseudo_labeler)
                    if ground_truth and frame.stamp_sec is not None:
                        ground_truth = self._linker.assign_ids(ground_truth, frame.stamp_sec, get_size(frame.bgr))
                    target = self._get_target(frame, frame.bgr)
                    bgr = self._add_weather(frame, frame.bgr)
                    yield Sample(frame.name, bgr, frame.stamp_sec, ground_truth, target, self._class_mapping)
                on_frame()
        self._finalize_notes()

    def _get_ground_truth(self, frame: Frame, bgr: Bgr, pseudo_labeler: MethodFunction | None) -> FrameLabels | None:
        if self._uses_pseudo_labels:
            assert pseudo_labeler is not None
            detections = pseudo_labeler(bgr, None).detections
            self.model_labeled_count += 1
            return FrameLabels(stack_boxes(detections), tuple(detection.label for detection in detections))
        labels = self._labels.find_ground_truth(frame) if self._labels else None
        self.model_labeled_count += bool(
            labels and self._model_labels.is_uncorrected(frame.name, labels, get_size(bgr))
        )
        return labels

    def _get_target(self, frame: Frame, bgr: Bgr) -> Bgr | None:
        if self._find_target is None:
            return bgr if self._weather else None
        target = self._find_target(frame)
        if target is not None and target.shape != bgr.shape:
            (height, width), (target_height, target_width) = get_size(bgr), get_size(target)
            raise RecordingError(
                f"frame {frame.name} is {width}x{height}, but its target is {target_width}x{target_height}"
            )
        self._target_count += target is not None
        return target

    def _add_weather(self, frame: Frame, bgr: Bgr) -> Bgr:
        fps = self.recording.fps
        time_sec = frame.index / fps if fps else frame.index * STILL_IMAGE_INTERVAL_SEC
        return self._weather(bgr, time_sec) if self._weather else bgr

    def _finalize_notes(self) -> None:
        job = self._job
        self.notes += self.recording.notes
        if not self.sample_count:
            cause = self.notes[0] if self.notes else job.frame_range.describe_empty_selection().capitalize()
            raise RecordingError(f"{job.path}: no frame could be read. {cause}")
        if self._labels:
            self.notes += self._labels.collect_notes()
        if self._uses_pseudo_labels:
            self.notes.append("The ground truth is model-labelled: it is the detections before weather was added.")
        if job.weather in ("haze", "both") and "dehaze" in job.settings.stages:
            self.notes.append(f"PSNR and SSIM are at keep_exposure {job.settings.keep_exposure:g}.")
        if self._find_target and not self._target_count:
            raise RecordingError(f"{job.target}: no target matches any frame of {job.path} by name or stamp")
        if self._find_target and self._target_count < self.sample_count:
            self.notes.append(f"{self.sample_count - self._target_count} frames have no target and no PSNR or SSIM.")
