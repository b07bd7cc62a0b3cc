"""Associate the sightings of all cameras with contacts, and start, merge and end those."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
from scipy.optimize import linear_sum_assignment

from usv_derain.geometry.sightings import Sightings, wrap_angles
from usv_derain.tracking import contact_filter
from usv_derain.tracking.contact_filter import Array, States

# Squared Mahalanobis distances: the largest of a match, of one with the same image track, and of a duplicate contact.
GATE, TRACK_ID_GATE, DUPLICATE_GATE = 16.0, 100.0, 6.0
TRACK_ID_BONUS, CLASS_CHANGE_COST, LOG_WIDTH_SIGMA = 20.0, 3.0, 0.5
# A sighting beyond this squared distance is an outlier, and counts for less.
OUTLIER_DISTANCE = 4.0
# Frames that are closer in time than this share their errors.
JITTER_CORRELATION_SEC = 0.1
# Of the upper bound on its range, for a contact that is cut at the bottom.
MIN_BOUND_FRACTION = 0.5
SIZE_TIME_CONSTANT_SEC = 0.5
# A contact is published from its first sighting with this score, and otherwise from its second.
IMMEDIATE_SCORE = 0.4
# A frame that is this much older than the last one means that time has jumped back.
MAX_DELAY_SEC = 1.5


@dataclass
class ContactRecord:
    """Everything about a contact besides its filter state."""

    id: str = ""  # assigned when it is first published
    label: str = ""
    score: float = 0
    sighting_count: int = 0
    birth_sec: float = 0
    # By camera: the time and the image track of its last sighting.
    last_sightings: dict[str, tuple[float, int | None]] = field(default_factory=dict)
    last_seen_sec: float = 0


class ContactTracker:
    def __init__(self, ids: Iterator[str]) -> None:
        self._ids = ids
        self.reset()

    def reset(self) -> None:
        """End all contacts. Their ids are not used again."""
        self.records: list[ContactRecord] = []
        self.states = States(np.zeros((0, 4)), np.zeros((0, 4, 4)))
        # Per contact: the width and height in metres, then the bias variances of the bearing and the inverse range.
        self.attributes = np.zeros((0, 4))
        self._stamp_sec = -np.inf

    def update_contacts(self, camera: str, stamp_sec: float, sightings: Sightings, timeout_sec: float) -> None:
        """Advance all contacts to `stamp_sec`, and apply one frame's sightings."""
        if stamp_sec < self._stamp_sec - MAX_DELAY_SEC:
            self.reset()
        self._keep_contacts([abs(stamp_sec - each.last_seen_sec) <= timeout_sec for each in self.records])
        if self.records:
            self.states = contact_filter.predict_states(self.states, stamp_sec - self._stamp_sec, sightings.origin)
        self._stamp_sec = stamp_sec
        if not sightings.detections:
            return
        polar = contact_filter.convert_to_polar(self.states, sightings.origin)
        distances, costs = self._compute_costs(camera, polar, sightings)
        rows, columns = linear_sum_assignment(costs)
        is_match = costs[rows, columns] < 0
        rows, columns = rows[is_match], columns[is_match]
        if len(rows):
            self._correct_contacts(camera, polar[rows], sightings, rows, columns)
        for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
            self._record_sighting(self.records[row], camera, sightings, column)
        if len(rows) < len(self.records):
            self._merge_duplicates(distances, rows, columns)
        if len(columns) < len(sightings.values):
            self._start_contacts(camera, sightings, np.delete(np.arange(len(sightings.values)), columns))

    def _compute_costs(self, camera: str, polar: States, sightings: Sightings) -> tuple[Array, Array]:
        """Return contacts x sightings of squared distances, and of costs, which are negative for a possible match."""
        (bearings, inverse_ranges), variances = (
            polar.means[:, :2, None].swapaxes(0, 1),
            polar.covariances.diagonal(0, 1, 2)[:, :2],
        )
        noise = sightings.jitter_variances + sightings.bias_variances
        widths, expected_widths = sightings.angular_sizes[:, 0], self.attributes[:, :1] * inverse_ranges
        # Two views of a long ship, or a view of a part of it, have different centres.
        slack = np.where(sightings.is_cut, 0.3, 0.1) * np.maximum(widths, expected_widths)
        bearing_variances = variances[:, :1] + noise[:, 0] + slack**2
        range_variances = variances[:, 1:] + noise[:, 1] + self.attributes[:, 3:]
        range_errors = sightings.values[:, 1] - np.maximum(inverse_ranges, sightings.min_inverse_range)
        range_errors = np.where(sightings.is_bottom_cut, np.maximum(range_errors, 0), range_errors)
        distances = (
            wrap_angles(sightings.values[:, 0] - bearings) ** 2 / bearing_variances + range_errors**2 / range_variances
        )
        size_costs = np.minimum((np.log(widths / expected_widths) / LOG_WIDTH_SIGMA) ** 2, GATE / 2) * ~sightings.is_cut
        track_ids = np.array([each.last_sightings.get(camera, (0, None))[1] or -1 for each in self.records])
        is_same_track = track_ids[:, None] == [each.track_id or -2 for each in sightings.detections]
        labels = np.array([each.label for each in self.records], object)
        is_other_class = labels[:, None] != np.array([each.label for each in sightings.detections], object)
        # The logarithm prefers a contact that is well located to one that fits only because it is not.
        costs = distances + size_costs + CLASS_CHANGE_COST * is_other_class + np.log(bearing_variances / noise[:, 0])
        is_possible = np.where(is_same_track, distances < TRACK_ID_GATE, distances + size_costs < GATE)
        costs = np.minimum(costs, 2 * GATE) - TRACK_ID_BONUS * is_same_track - 2 * GATE - 1
        return distances + size_costs, costs * is_possible

    def _correct_contacts(self, camera: str, polar: States, sightings: Sightings, rows: Array, columns: Array) -> None:
        values, variances, is_cut = (
            sightings.values[columns],
            sightings.jitter_variances[columns],
            sightings.is_cut[columns],
        )
        last_times = [self.records[row].last_sightings.get(camera, (-np.inf,))[0] for row in rows.tolist()]
        intervals_sec = np.maximum(self._stamp_sec - np.array(last_times), 1e-3)[:, None]
        variances = variances * np.maximum(JITTER_CORRELATION_SEC / intervals_sec, 1)
        values[:, 0] = polar.means[:, 0] + wrap_angles(values[:, 0] - polar.means[:, 0])
        bounds = np.where(sightings.is_bottom_cut[columns], values[:, 1], 1e-5)
        if is_cut.any():
            # The centre of a cut box does not move as the ship does, so it corrects the position but not the velocity.
            values[:, 1] = np.where(
                sightings.is_bottom_cut[columns], np.maximum(bounds, polar.means[:, 1]), values[:, 1]
            )
            polar.covariances[is_cut, :2, 2:] = polar.covariances[is_cut, 2:, :2] = 0
            polar.covariances[is_cut, :2, :2] += 0.1 * variances[is_cut, None] * np.eye(2)
        errors = (values - polar.means[:, :2]) ** 2 / (polar.covariances.diagonal(0, 1, 2)[:, :2] + variances)
        polar = contact_filter.update_polar_states(
            polar, values, variances * np.maximum(errors / OUTLIER_DISTANCE, 1) ** 2
        )
        # A stale velocity must not carry a contact that is cut at the bottom into the vessel.
        upper_bounds = np.where(sightings.is_bottom_cut[columns], bounds / MIN_BOUND_FRACTION, np.inf)
        polar.means[:, 1] = polar.means[:, 1].clip(bounds, upper_bounds)
        states = contact_filter.convert_to_cartesian(polar, sightings.origin)
        self.states.means[rows], self.states.covariances[rows] = states.means, states.covariances
        previous, sizes = self.attributes[rows], sightings.angular_sizes[columns] / polar.means[:, 1:2]
        sizes = np.where(is_cut[:, None], np.maximum(sizes, previous[:, :2]), sizes)
        weights = 1 - np.exp(-np.minimum(intervals_sec, SIZE_TIME_CONSTANT_SEC) / SIZE_TIME_CONSTANT_SEC)
        self.attributes[rows] = previous + weights * (np.hstack([sizes, sightings.bias_variances[columns]]) - previous)

    def _start_contacts(self, camera: str, sightings: Sightings, columns: Array) -> None:
        values = sightings.values[columns]
        polar = contact_filter.create_polar_states(values, sightings.jitter_variances[columns])
        self.states = self.states.append_states(contact_filter.convert_to_cartesian(polar, sightings.origin))
        attributes = np.hstack([sightings.angular_sizes[columns] / values[:, 1:], sightings.bias_variances[columns]])
        self.attributes = np.vstack([self.attributes, attributes])
        for column in columns.tolist():
            self.records.append(ContactRecord(birth_sec=self._stamp_sec, last_seen_sec=self._stamp_sec))
            self._record_sighting(self.records[-1], camera, sightings, column)

    def _record_sighting(self, record: ContactRecord, camera: str, sightings: Sightings, column: int) -> None:
        detection = sightings.detections[column]
        record.label, record.score, record.sighting_count = detection.label, detection.score, record.sighting_count + 1
        record.last_seen_sec = max(self._stamp_sec, record.last_seen_sec)
        record.last_sightings[camera] = self._stamp_sec, detection.track_id
        if not record.id and (detection.score >= IMMEDIATE_SCORE or record.sighting_count > 1):
            record.id = next(self._ids)

    def _merge_duplicates(self, distances: Array, rows: Array, columns: Array) -> None:
        """Merge two contacts that fit one sighting, if no camera has seen both. The older one remains."""
        is_kept, is_close = [True] * len(self.records), distances[:, columns] < DUPLICATE_GATE
        is_close[rows] = False
        for other_row, match_index in np.argwhere(is_close).tolist():
            older, newer = sorted((other_row, int(rows[match_index])), key=lambda row: self.records[row].birth_sec)
            kept, merged = self.records[older], self.records[newer]
            if is_kept[older] and is_kept[newer] and not kept.last_sightings.keys() & merged.last_sightings.keys():
                kept.last_sightings |= merged.last_sightings
                kept.id, kept.last_seen_sec, is_kept[newer] = kept.id or merged.id, self._stamp_sec, False
        self._keep_contacts(is_kept)

    def _keep_contacts(self, is_kept: list[bool]) -> None:
        if not all(is_kept):
            self.records = list(compress(self.records, is_kept))
            self.states, self.attributes = self.states[is_kept], self.attributes[is_kept]
