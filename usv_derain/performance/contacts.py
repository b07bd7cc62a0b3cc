"""The benchmark's cases for contacts: everything from a frame's detections to the serialised messages."""

from collections.abc import Callable
from functools import partial

import numpy as np

from usv_derain.camera_processor import CameraProcessor, ProcessedFrame
from usv_derain.contact_processor import CONTACT_OUTPUTS, ContactProcessor
from usv_derain.core.frames import Size
from usv_derain.geometry.detections import Detection
from usv_derain.messages import cdr, topics
from usv_derain.pipeline.deferred import NO_WEATHER
from usv_derain.pipeline.pipeline import Pipeline
from usv_derain.pipeline.result import Result
from usv_derain.synthetic.rig import FIXED_FRAME, VESSEL_FRAME, CameraRig, serialize_transform
from usv_derain.synthetic.voyage import Ship, Voyage

SHIP_COUNT, FPS = 20, 30
RENDERED_FRAME_COUNT = 4


def create_contact_cases(pipeline: Pipeline, size: Size) -> dict[str, Callable[[int], None]]:
    """Each case processes the frame with the given index. The lens has distortion, and the horizon is visible."""
    rig = CameraRig(size, height_m=3, distortion=(-0.01, 0, 0, 0, 0))
    ships = [Ship(25 + 37 * index % 90, bearing, 3) for index, bearing in enumerate(np.linspace(-27, 27, SHIP_COUNT))]
    voyage, times_sec = Voyage(ships, speed=0), np.arange(RENDERED_FRAME_COUNT) / FPS
    results = [
        Result(
            voyage.render_frame(rig, time_sec),
            NO_WEATHER,
            [
                Detection(tuple(box), 0.8, "ship", index)
                for index, box in enumerate(voyage.get_boxes(rig, time_sec).tolist(), 1)
            ],
            searched=True,
        )
        for time_sec in times_sec
    ]
    poses = list(map(voyage.get_vessel_pose, times_sec))

    def run_frame(camera: CameraProcessor, processor: ContactProcessor, outputs: tuple[str, ...], index: int) -> None:
        stamp_ns, result = (index + 1) * 10**9 // FPS, results[index % RENDERED_FRAME_COUNT]
        odometry = serialize_transform(FIXED_FRAME, VESSEL_FRAME, stamp_ns, poses[index % RENDERED_FRAME_COUNT])
        processor.add_transforms(odometry, is_static=False)
        processor.add_frame(
            camera, ProcessedFrame(cdr.make_header(stamp_ns, rig.frame_id), result.image, result, stamp_ns / 1e9), 0
        )
        for stamped in processor.resolve_frames():
            list(stamped.create_messages(outputs.__contains__))

    cases: dict[str, Callable[[int], None]] = {}
    for name, outputs in (("contacts", (topics.CONTACTS,)), ("all four topics", tuple(CONTACT_OUTPUTS))):
        camera, processor = CameraProcessor(pipeline, ""), ContactProcessor()
        camera.process_camera_info(rig.serialize_info(0))
        processor.add_transforms(rig.serialize_mounting(), is_static=True)
        cases[f"{SHIP_COUNT} ships, {name}"] = partial(run_frame, camera, processor, outputs)
    return cases
