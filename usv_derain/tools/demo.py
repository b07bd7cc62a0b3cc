"""`usv-derain demo`: render a recording in rain and haze, then process and evaluate it."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from usv_derain.core.errors import InputError
from usv_derain.core.output_files import atomic_write
from usv_derain.core.settings import Settings
from usv_derain.evaluation import distributed, report, table
from usv_derain.evaluation.config import EvaluationConfig, make_jobs
from usv_derain.geometry.detections import Detection
from usv_derain.geometry.drawing import draw_comparison
from usv_derain.messages import cdr, topics
from usv_derain.pipeline.pipeline import Pipeline
from usv_derain.recordings.bag_camera import BagCamera
from usv_derain.recordings.bag_writer import open_bag_writer
from usv_derain.recordings.images import write_image
from usv_derain.synthetic.rig import FIXED_FRAME, VESSEL_FRAME, serialize_transform
from usv_derain.synthetic.seascape import SyntheticRecording
from usv_derain.tools.destination import Destination
from usv_derain.tools.plan_view import write_plan_view
from usv_derain.tools.process import CameraInput, process_recording

CAMERA_TOPIC, LABELS_TOPIC = "/camera/image_raw", "/camera/labels"
START_TIME_NS = 1_700_000_000 * 10**9
FRAME_SIZE = (540, 960)


def write_synthetic_bag(recording: SyntheticRecording, path: Path) -> None:
    """Write the frames with their ground-truth boxes, CameraInfo and TF."""
    scene, rig = recording.scene, recording.scene.rig
    with open_bag_writer(path) as bag:
        bag.write_message(topics.TF_STATIC, cdr.TRANSFORMS, START_TIME_NS, rig.serialize_mounting())
        for frame in recording.read_frames():
            assert frame.bgr is not None and frame.stamp_ns is not None
            time_ns = START_TIME_NS + frame.stamp_ns
            header = cdr.make_header(time_ns, rig.frame_id)
            boxes = scene.get_boxes(frame.stamp_ns / 1e9).tolist()
            labels = [Detection(tuple(box), 1.0, "ship") for box in boxes]
            odometry = serialize_transform(
                FIXED_FRAME, VESSEL_FRAME, time_ns, scene.get_vessel_pose(frame.stamp_ns / 1e9)
            )
            bag.write_message(topics.TF, cdr.TRANSFORMS, time_ns, odometry)
            bag.write_message(
                topics.get_camera_info_topic(CAMERA_TOPIC), cdr.CAMERA_INFO, time_ns, rig.serialize_info(time_ns)
            )
            bag.write_message(CAMERA_TOPIC, cdr.IMAGE, time_ns, cdr.serialize_image(header, frame.bgr))
            bag.write_message(LABELS_TOPIC, cdr.DETECTIONS, time_ns, cdr.serialize_detections(header, labels))


def run_demo(output_directory: Path, frame_count: int, settings: Settings) -> None:
    pipeline, recording = Pipeline(settings, allow_fallback=False), SyntheticRecording(frame_count, FRAME_SIZE)
    with atomic_write(output_directory) as temp_path:
        bag_path = temp_path / "passage"
        write_synthetic_bag(recording, bag_path)
        process_recording(
            [CameraInput(BagCamera(bag_path, CAMERA_TOPIC), pipeline)], Destination(temp_path / "restored")
        )
        write_plan_view(temp_path / "restored", temp_path / "plan_view.png")
        first_frame = np.asarray(next(recording.read_frames()).bgr)
        result = pipeline(first_frame)
        comparison = draw_comparison(first_frame, result.image, result.detections, max(FRAME_SIZE))
        write_image(temp_path / "before_after.jpg", comparison)
        jobs = make_jobs([bag_path], [LABELS_TOPIC] * result.searched, [], EvaluationConfig(), settings)
        evaluation = distributed.evaluate_jobs([replace(job, name="the demo recording") for job in jobs])
        if errors := evaluation.summary["errors"]:
            raise InputError("; ".join(errors.values()))
        report.write_html(evaluation, temp_path / "report.html")
    table.print_summary(evaluation.summary)
    print(f"\nIn {output_directory}: before_after.jpg, plan_view.png, report.html, and the bags passage and restored.")
