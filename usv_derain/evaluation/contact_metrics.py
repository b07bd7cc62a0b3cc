"""Score the contacts of a bag against the true positions of its ships."""

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from usv_derain.bag_replay import replay_bag
from usv_derain.camera_processor import CameraProcessor
from usv_derain.contact_processor import ContactProcessor
from usv_derain.core.errors import ConfigurationError, RecordingError
from usv_derain.geometry.contacts import Contacts
from usv_derain.messages import cdr
from usv_derain.pipeline.pipeline import Pipeline
from usv_derain.recordings.bag import open_bag
from usv_derain.recordings.bag_camera import BagCamera, find_topic
from usv_derain.recordings.recording import Recording

MAX_BEARING_ERROR_DEG = 5
# The squared Mahalanobis distance that bounds 95% of a two-dimensional Gaussian.
ELLIPSE_95 = 5.991


class ContactScores:
    def __init__(self) -> None:
        self._label_count = self._unmatched_count = self._frame_count = 0
        self._rows: list[tuple[float, float, bool]] = []  # of each match: the two errors, and whether it is inside
        self._ids_by_label: dict[str, list[str]] = defaultdict(list)

    def add_frame(self, label_ids: list[str], positions: NDArray[Any], contacts: Contacts | None) -> None:
        """`positions` are the true ones, in the frame of `contacts`."""
        self._label_count, self._frame_count = self._label_count + len(label_ids), self._frame_count + 1
        if contacts is None:
            return
        # Complex numbers in the plane of the sea, about the camera.
        axes = np.linalg.svd(contacts.up[None])[2][1:]
        true, estimated = (
            (each - contacts.camera_position) @ axes.T @ (1, 1j) for each in (positions, contacts.positions)
        )
        ratios = estimated / true[:, None]
        bearing_errors, range_errors = np.abs(np.angle(ratios, deg=True)), np.abs(np.abs(ratios) - 1)
        costs = np.where(bearing_errors > MAX_BEARING_ERROR_DEG, 1e6, bearing_errors + 5 * range_errors.clip(max=1))
        matches = [pair for pair in zip(*linear_sum_assignment(costs), strict=True) if costs[pair] < 1e6]
        self._unmatched_count += len(contacts.ids) - len(matches)
        for label, index in matches:
            error = axes @ (positions[label] - contacts.positions[index])
            is_inside = error @ np.linalg.solve(axes @ contacts.covariances[index] @ axes.T, error) <= ELLIPSE_95
            range_error = range_errors[label, index] if contacts.is_range_known[index] else np.nan
            self._rows.append((bearing_errors[label, index], range_error, is_inside))
            history = self._ids_by_label[label_ids[label]]
            history += [contacts.ids[index]] * (history[-1:] != [contacts.ids[index]])

    def summarize_scores(self) -> dict[str, float]:
        summary = {
            "found_share": len(self._rows) / max(self._label_count, 1),
            "unmatched_per_frame": self._unmatched_count / max(self._frame_count, 1),
        }
        if not self._rows:
            return summary
        bearing_errors, range_errors, is_inside = np.array(self._rows).T
        known_errors = range_errors[~np.isnan(range_errors)]
        summary |= {"range_error_p90": float(np.quantile(known_errors, 0.9))} if len(known_errors) else {}
        return summary | {
            "bearing_error_p90_deg": float(np.quantile(bearing_errors, 0.9)),
            "range_known_share": len(known_errors) / len(range_errors),
            "inside_ellipse_share": float(is_inside.mean()),
            "id_switches": sum(len(ids) - 1 for label_id, ids in self._ids_by_label.items() if label_id),
        }


def score_contacts(recording: Recording, label_topic: str, pipeline: Pipeline) -> dict[str, float]:
    """Replay the bag as `process` does. Frames with no label message of the same stamp are not scored."""
    if not isinstance(recording, BagCamera):
        raise ConfigurationError(f"--contact-labels needs a bag, not {recording.path}")
    camera, processor, scores = CameraProcessor(pipeline, recording.topic), ContactProcessor(), ContactScores()
    with open_bag(recording.path) as bag:
        messages = bag.read_messages(find_topic(bag, label_topic, (cdr.CONTACTS,)))
        labels = {
            cdr.get_stamp_ns(each.header): each
            for each in (bag.deserialize_message(c, data) for c, _, data in messages)
        }
        missed_stamps, scored_count = set(), 0
        for step in replay_bag(bag, {recording.topic: camera}, processor, recording.frame_range, fields=()):
            missed_stamps |= {cdr.get_stamp_ns(step.processed.header)} if step.processed else set()
            for stamped in step.contacts:
                stamp_ns = cdr.get_stamp_ns(stamped.header)
                missed_stamps.discard(stamp_ns)
                if label := labels.get(stamp_ns):
                    frames = stamped.header.frame_id, label.header.frame_id.lstrip("/")
                    to_target, (label_ids, positions) = (
                        processor.transforms.lookup_transform(*frames, stamp_ns),
                        _read_label(label),
                    )
                    scores.add_frame(label_ids, positions @ to_target[:3, :3].T + to_target[:3, 3], stamped.contacts)
                    scored_count += 1
    if not scored_count:
        cause = processor.queues[camera].last_error or f"no message on {label_topic} has the stamp of a frame"
        raise RecordingError(f"{recording.path}: no contacts could be scored: {cause}")
    for stamp_ns in missed_stamps & labels.keys():
        scores.add_frame(*_read_label(labels[stamp_ns]), None)
    return scores.summarize_scores()


def _read_label(message: Any) -> tuple[list[str], NDArray[Any]]:
    points = [detection.bbox.center.position for detection in message.detections]
    return [each.id for each in message.detections], np.reshape(
        [(point.x, point.y, point.z) for point in points], (-1, 3)
    )
