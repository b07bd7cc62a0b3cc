"""One camera's input messages in, its output messages out. The nodes and `process` both use it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from usv_derain.core.errors import FrameError
from usv_derain.core.frames import Bgr, Size, get_size
from usv_derain.geometry.camera_model import CameraModel, is_rectified_topic, rectify_camera_info
from usv_derain.geometry.drawing import draw_comparison, draw_detections
from usv_derain.messages import cdr, topics
from usv_derain.pipeline.pipeline import Pipeline
from usv_derain.pipeline.result import Result

OUTPUT_TYPES = {
    topics.DETECTIONS: cdr.DETECTIONS,
    topics.VISIBILITY: cdr.DIAGNOSTICS,
    topics.RESTORED: cdr.IMAGE,
    topics.RESTORED_COMPRESSED: cdr.COMPRESSED_IMAGE,
    topics.RESTORED_INFO: cdr.CAMERA_INFO,
    topics.PREVIEW: cdr.COMPRESSED_IMAGE,
}
PREVIEW_SIDE = 400
PREVIEW_JPEG_QUALITY = 60


@dataclass(frozen=True)
class OutputMessage:
    topic: str  # a key of OUTPUT_TYPES
    data: bytes


@dataclass(frozen=True)
class ProcessedFrame:
    header: cdr.Header
    bgr: Bgr
    result: Result
    stamp_sec: float | None  # of the header, or else of the arrival


class CameraProcessor:
    """Inference and serialisation are separate calls, so that they can run on different threads."""

    def __init__(self, pipeline: Pipeline, image_topic: str, camera_name: str = "", draw_boxes: bool = False) -> None:
        self.pipeline, self._image_topic, self._draw_boxes = pipeline, image_topic, draw_boxes
        self.name = camera_name
        self.camera_info: bytes | None = None  # describes the images as they arrive, rectified or not
        # Why the latest CameraInfo gives no bearings, if it is invalid.
        self.camera_info_error = ""
        self._get_cached_model = lru_cache(1)(self._build_camera_model)

    def process_camera_info(self, data: bytes) -> OutputMessage:
        """The restored image's topic does not say that it is rectified, so the forwarded message does."""
        if is_rectified_topic(self._image_topic):
            with suppress(FrameError):  # reported with the next frame
                data = cdr.serialize_camera_info(rectify_camera_info(cdr.deserialize_message(data, cdr.CAMERA_INFO)))
        self.camera_info = data
        return OutputMessage(topics.RESTORED_INFO, data)

    def process_image(self, header: cdr.Header, bgr: Bgr, receive_time_sec: float | None) -> ProcessedFrame:
        """Run the pipeline up to the detections. `receive_time_sec` replaces a missing or zero header stamp."""
        stamp_sec = (cdr.get_stamp_ns(header) / 1e9 if header else 0) or receive_time_sec
        return ProcessedFrame(header, bgr, self.pipeline.begin(bgr, stamp_sec), stamp_sec)

    def create_reports(self, frame: ProcessedFrame, is_requested: Callable[[str], bool]) -> Iterator[OutputMessage]:
        """Yield the visibility, then the detections."""
        header, result = frame.header, frame.result
        if is_requested(topics.VISIBILITY):
            values = format_weather(result) | format_frame_status(result)  # the gauge may add a failure
            level = cdr.ERROR if result.blind else cdr.WARN if result.degraded or result.failures else cdr.OK
            problems = [f"degraded: {result.degraded}"] * bool(result.degraded)
            problems += (f"{stage} failed" for stage in result.failures)
            yield self._create_visibility(header, level, result.blind or ", ".join(problems) or "ok", values)
        # An empty list from a blind camera would read as a clear sea.
        if result.searched and (result.detections or not result.blind):
            camera_model = self.get_camera_model(get_size(frame.bgr))
            yield OutputMessage(topics.DETECTIONS, cdr.serialize_detections(header, result.detections, camera_model))

    def create_images(self, frame: ProcessedFrame, is_requested: Callable[[str], bool]) -> Iterator[OutputMessage]:
        """Yield the requested images. Each is rendered when it is reached."""
        header, result = frame.header, frame.result
        if is_requested(topics.RESTORED):
            image = draw_detections(result.image, result.detections) if self._draw_boxes else result.image
            yield OutputMessage(topics.RESTORED, cdr.serialize_image(header, image))
        if is_requested(topics.RESTORED_COMPRESSED):
            yield OutputMessage(topics.RESTORED_COMPRESSED, cdr.serialize_jpeg(header, result.image))
        if is_requested(topics.PREVIEW):
            preview = draw_comparison(frame.bgr, result.image, result.detections, PREVIEW_SIDE)
            yield OutputMessage(topics.PREVIEW, cdr.serialize_jpeg(header, preview, PREVIEW_JPEG_QUALITY))

    def get_camera_model(self, size: Size) -> CameraModel | None:
        """Return the same object for as long as the calibration is the same."""
        return self._get_cached_model(self.camera_info and cdr.clear_stamp(self.camera_info), size)

    def create_failure_message(self, header: cdr.Header, reason: str) -> OutputMessage:
        return self._create_visibility(header, cdr.ERROR, reason, {})

    def _create_visibility(self, header: cdr.Header, level: int, summary: str, values: dict[str, str]) -> OutputMessage:
        status = cdr.make_status(level, self.name or "camera", summary, header.frame_id, values)
        return OutputMessage(topics.VISIBILITY, cdr.serialize_diagnostics(header, [status]))

    def _build_camera_model(self, camera_info: bytes | None, size: Size) -> CameraModel | None:
        self.camera_info_error = ""
        if not camera_info:
            return None
        try:
            return CameraModel.from_info(cdr.deserialize_message(camera_info, cdr.CAMERA_INFO), size)
        except FrameError as error:
            self.camera_info_error = str(error)
            return None


def format_weather(result: Result) -> dict[str, str]:
    return {"rain": f"{result.weather.rain:.3f}", "haze": f"{result.weather.haze:.3f}"}


def format_frame_status(result: Result) -> dict[str, str]:
    return {
        "blind": result.blind or "",
        "degraded": result.degraded or "",
        "lens_obscured": f"{result.lens_obscured:.3f}",
        "applied": ",".join(result.applied),
    }
