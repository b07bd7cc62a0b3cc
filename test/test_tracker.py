"""Weak detections and class labels on tracks."""

import itertools

import cv2
import numpy as np
from scenes import render_clear

from usv_derain.geometry.detections import Detections
from usv_derain.tracking.tracker import Tracker

CONFIDENCE, INTERVAL_SEC = 0.25, 0.125


def track_ship(scores, class_ids=None):
    """Feed one moving box, absent where its score is 0. Return each frame's reported (class, id) pairs."""
    tracker, reports = Tracker((720, 1280), itertools.count(1)), []
    for index, (score, class_id) in enumerate(zip(scores, class_ids or [0] * len(scores), strict=True)):
        ship = Detections(np.array([[400.0 + index, 300, 480 + index, 330]]), np.array([score]), np.array([class_id]))
        reported, track_ids = tracker.update_tracks(ship[: int(score > 0)], np.full(2, CONFIDENCE), None, INTERVAL_SEC)
        reports.append(list(zip(reported.class_ids.tolist(), track_ids, strict=True)))
    return reports


def test_confirmed_track_continues_through_weak_detections_and_after_a_miss():
    assert track_ship([0.6, 0.6, 0.12, 0.12, 0, 0.12, 0.6]) == [[(0, 1)]] * 4 + [[]] + [[(0, 1)]] * 2


def test_weak_detections_are_reported_for_three_seconds_and_keep_the_id_after_that():
    assert track_ship([0.6, *[0.05] * 30, 0.6]) == [[(0, 1)]] * 25 + [[]] * 6 + [[(0, 1)]]


def test_weak_detections_neither_start_nor_confirm_a_track():
    assert track_ship([0.2, 0.2, 0.3, 0.2, 0.2]) == [[], [], [(0, None)], [], []]


def test_one_frame_does_not_change_the_class_of_a_track():
    reports = track_ship([0.6] * 14, [1, 1, 1, 0, 1, 1, *[0] * 8])
    assert reports[:7] == [[(1, 1)]] * 7 and reports[-1] == [(0, 1)]


def test_only_a_tracked_stream_reports_scores_below_confidence(make_pipeline):
    frame = render_clear()
    blurred = cv2.GaussianBlur(frame, (0, 0), 3)
    strong, weak = (make_pipeline(stages="detect")(each).detections[2].score for each in (frame, blurred))
    pipeline = make_pipeline(stages="detect", confidence=(strong + weak) / 2)
    counts = [len(pipeline(*arguments).detections) for arguments in ((frame, 0), (blurred, 0.1), (blurred, None))]
    pipeline.configure(track=False)
    assert [*counts, len(pipeline(blurred, 0.2).detections)] == [3, 3, 2, 2]


def test_raising_confidence_takes_effect_on_the_next_frame(make_pipeline):
    pipeline = make_pipeline(stages="detect")
    assert pipeline(render_clear(), 0).detections
    pipeline.configure(confidence=1)
    assert not pipeline(render_clear(), 0.1).detections
