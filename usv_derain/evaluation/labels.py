"""The ground-truth boxes for each frame of one recording."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from usv_derain.core.errors import ConfigurationError, RecordingError
from usv_derain.core.frames import get_size
from usv_derain.evaluation.class_mapping import BUOY, SHIP, ClassMapping
from usv_derain.evaluation.config import Job
from usv_derain.evaluation.frame_lookup import FileNumberLookup, StampLookup
from usv_derain.evaluation.label_directory import LabelFiles, LabelLoader, read_label_files
from usv_derain.evaluation.label_files import NO_LABELS, FrameLabels
from usv_derain.evaluation.methods import read_detector_classes
from usv_derain.evaluation.yolo_names import collect_class_ids, infer_yolo_names, read_yolo_names
from usv_derain.messages.cdr import DETECTIONS, get_stamp_ns
from usv_derain.recordings.bag import open_bag
from usv_derain.recordings.bag_camera import BagCamera, find_topic
from usv_derain.recordings.images import normalize_name
from usv_derain.recordings.reader import ImageFiles
from usv_derain.recordings.recording import Frame, Recording


class LabelSet:
    """The labels of `recording`. `source` is a label file, a directory of them, or a topic of the same bag."""

    def __init__(self, source: str, recording: Recording, job: Job, detectors: Sequence[Sequence[str]] = ()) -> None:
        self._source, self._recording, self._job, config = source, recording, job, job.config
        self._classes: set[str] = set()
        self._names_note: str | None = None
        self._matched_count = self._unmatched_count = 0
        self._lists_every_image = False
        self._find_loader = self._build_lookup()

        # Labelling tools write no file for an image without ships, whereas a video or bag is often partly labelled.
        empty_by_convention = isinstance(recording, ImageFiles) and not self._lists_every_image
        self._missing_is_empty = empty_by_convention if config.unlabelled == "auto" else config.unlabelled == "empty"

        self.class_mapping = ClassMapping.from_label_names(self._classes, config.label_classes, detectors)
        if (
            config.label_classes
            and self._classes
            and not self.class_mapping.ship_names & self.class_mapping.label_names
        ):
            raise ConfigurationError(
                f"{source}: has the classes {', '.join(sorted(self._classes))}, "
                f"and none of --label-classes {','.join(config.label_classes)}"
            )

    def find_ground_truth(self, frame: Frame) -> FrameLabels | None:
        """Return the boxes in the frame's pixel coordinates, or None if the frame is not scored."""
        load_labels = self._find_loader(frame)
        if load_labels is None:
            self._unmatched_count += 1
            return NO_LABELS if self._missing_is_empty else None
        self._matched_count += 1
        labels = load_labels()
        self._classes.update(labels.classes)
        return labels.scale_to_frame(get_size(frame.bgr))

    def collect_notes(self) -> list[str]:
        """Call after the last frame. Raises `RecordingError` if no frame had labels."""
        if not self._matched_count:
            raise _make_no_match_error(self._source, self._recording)
        notes = []
        if self._unmatched_count:
            handling = "count as having no ships" if self._missing_is_empty else "are not scored for detection"
            notes.append(f"{self._unmatched_count} frames have no labels and {handling} (see --unlabelled).")
        if self._names_note:
            notes.append(self._names_note)
        groups = {name: self.class_mapping.map_label(name) for name in sorted(self._classes)}
        groups |= {name: name for name in groups if not groups[name] and name.casefold() in self.class_mapping.groups}
        for scored_class, template in (
            (SHIP, "Label classes counted as ships: {}."),
            (BUOY, "Label classes counted as buoys: {}."),
            (None, "Label classes ignored: {} (see --label-classes)."),
        ):
            if names := [name for name, group in groups.items() if group == scored_class]:
                notes.append(template.format(", ".join(names)))
        return notes

    def _build_lookup(self) -> Callable[[Frame], LabelLoader | None]:
        source, recording, path = self._source, self._recording, Path(self._source)
        if not path.exists():
            if isinstance(recording, BagCamera):
                return StampLookup(self._read_topic(source), recording)
            raise RecordingError(f"{source}: no such file or directory of labels")
        if not isinstance(recording, ImageFiles):
            return FileNumberLookup(self._read_files(path), recording, source)
        find_loader = _build_name_lookup(self._read_files(path), recording)
        image_names = (str(file.relative_to(recording.root)) for file in recording.paths)
        if not any(find_loader(Frame(0, name, None, None)) for name in image_names):
            raise _make_no_match_error(source, recording)
        return find_loader

    def _read_files(self, path: Path) -> dict[str, LabelLoader]:
        return self._adopt_files(read_label_files(path, partial(self._resolve_yolo_names, path)))

    def _resolve_yolo_names(self, path: Path, label_files: Sequence[Path]) -> dict[int, str]:
        names = read_yolo_names(path)
        if names is None:
            if any(name.isdecimal() for name in self._job.config.label_classes):
                return {}  # --label-classes selects the ships by id
            names = infer_yolo_names(collect_class_ids(label_files), partial(read_detector_classes, self._job.settings))
        self._names_note = names.note
        return names.names_by_id

    def _read_topic(self, topic: str) -> dict[int, LabelLoader]:
        labels_by_stamp = {}
        with open_bag(self._recording.path) as bag:
            for connection, time_ns, data in bag.read_messages(find_topic(bag, topic, (DETECTIONS,))):
                message = bag.deserialize_message(connection, data)
                labels_by_stamp[get_stamp_ns(message.header) or time_ns] = _parse_detections_message(message)
        return self._adopt_files(LabelFiles.from_labels(labels_by_stamp))

    def _adopt_files(self, files: LabelFiles) -> dict[Any, LabelLoader]:
        self._classes, self._lists_every_image = files.classes, files.lists_every_image
        return files.loaders


def _build_name_lookup(
    loaders: Mapping[str, LabelLoader], recording: ImageFiles
) -> Callable[[Frame], LabelLoader | None]:
    """Match by file stem, then by parent directory name: `a/1.jpg` matches `a/1.txt`, not `b/1.txt`."""
    loaders = {str(PurePath(name)): loader for name, loader in loaders.items()}
    label_paths_by_stem: dict[str, list[PurePath]] = {}
    for label_path in map(PurePath, loaders):
        label_paths_by_stem.setdefault(normalize_name(label_path.stem), []).append(label_path)
    image_counts = Counter(normalize_name(path.stem) for path in recording.paths)

    def find_loader(frame: Frame) -> LabelLoader | None:
        image_path = PurePath(frame.name)
        stem = normalize_name(image_path.stem)
        candidates = label_paths_by_stem.get(stem, [])
        if len(candidates) > 1 or image_counts[stem] > 1:
            same_directory = [path for path in candidates if path.parent.name == image_path.parent.name]
            # Labels in other directories are unambiguous if they can all belong to the images there.
            belong_to_others = len(candidates) < image_counts[stem] and all(path.parent.name for path in candidates)
            if len(same_directory) > 1 or not (same_directory or belong_to_others):
                raise RecordingError(
                    f"{image_path}: several images or labels have this name; use the same directory names for both"
                )
            candidates = same_directory
        return loaders[str(candidates[0])] if candidates else None

    return find_loader


def _make_no_match_error(source: str, recording: Recording) -> RecordingError:
    key = "image file name" if isinstance(recording, ImageFiles) else "frame number from 0, or by stamp"
    return RecordingError(f"{source}: no label matches any frame of {recording.path}; they are paired by {key}")


def _parse_detections_message(message: Any) -> FrameLabels:
    boxes, classes = [], []
    for detection in message.detections:
        # Before vision_msgs 4, `center` had no `position` field and a result had no `hypothesis` field.
        center = getattr(detection.bbox.center, "position", detection.bbox.center)
        half_width, half_height = np.abs([detection.bbox.size_x, detection.bbox.size_y]) / 2
        boxes.append([center.x - half_width, center.y - half_height, center.x + half_width, center.y + half_height])
        result = detection.results[0] if detection.results else None
        hypothesis = getattr(result, "hypothesis", result)
        classes.append(str(getattr(hypothesis, "class_id", getattr(hypothesis, "id", "ship"))))
    ids = tuple(str(getattr(detection, "id", "")) for detection in message.detections)
    has_ids = all(ids) and len(set(ids)) == len(ids)
    return FrameLabels(np.array(boxes, float).reshape(-1, 4), tuple(classes), ids=ids if has_ids else ())
