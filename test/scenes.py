"""Rendered images and small recordings for the tests."""

from functools import cache

import cv2
import numpy as np

from usv_derain.geometry.boxes import compute_ious
from usv_derain.messages import cdr
from usv_derain.recordings.bag_writer import open_bag_writer
from usv_derain.synthetic.seascape import Seascape
from usv_derain.synthetic.weather import SyntheticWeather

SIZE = (360, 640)
RAIN, HAZE, RAIN_AND_HAZE = (SyntheticWeather(kind, 0.6, seed=3) for kind in ("rain", "haze", "both"))
START_NS = 100 * 10**9


@cache
def get_seascape(size=SIZE, seed=5):
    return Seascape(size, seed)


def render_clear(time_sec=0.0, size=SIZE):
    return get_seascape(size)(time_sec)


def compute_psnr(first, second):
    return cv2.PSNR(np.ascontiguousarray(first), np.ascontiguousarray(second))


def get_boxes(result):
    return np.array([detection.box for detection in result.detections]).reshape(-1, 4)


def matches_all_boxes(boxes, expected_boxes, min_iou=0.5):
    return len(boxes) > 0 and bool((compute_ious(expected_boxes, boxes).max(1) >= min_iou).all())


def save_image(path, bgr):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix.lower(), bgr)[1].tobytes())
    return path


def write_camera_bag(path, frames, topics=("/cam/image_raw",)):
    with open_bag_writer(path) as bag:
        for index, bgr in enumerate(frames):
            time_ns = START_NS + index * 10**8
            for topic in topics:
                bag.write_message(topic, cdr.IMAGE, time_ns, cdr.serialize_image(cdr.make_header(time_ns, "cam"), bgr))
    return path
