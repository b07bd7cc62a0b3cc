"""Detector models: `ship-n` on the backend, or a user's model through Ultralytics."""

import logging
import os
import threading
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from usv_derain.core.class_names import is_buoy_name, is_vessel_name
from usv_derain.core.errors import ConfigurationError, WeightsError
from usv_derain.core.frames import Bgr, Size, get_size, round_up_size
from usv_derain.core.paths import expand_path
from usv_derain.geometry.detections import NMS_IOU_THRESHOLD, Detections
from usv_derain.inference.graphs.detector import make_detector_spec
from usv_derain.inference.protocol import Backend, Buffer, RunContext
from usv_derain.networks.ship import PADDING_VALUE, STRIDES
from usv_derain.networks.weights_file import Weights, check_zeroed_pages, read_weights

log = logging.getLogger(__name__)

# A model with both of these classes was trained on everyday objects, as in COCO, VOC or Open Images.
GENERAL_PURPOSE_CLASSES = {"chair", "dog"}
TYPO_SIMILARITY = 0.75
ULTRALYTICS_SUFFIXES = (".pt", ".onnx", ".engine", ".torchscript", "_openvino_model")


class Detector(Protocol):
    """Inference and decoding are separate calls, so that all of a frame's passes share one download."""

    class_names: Sequence[str]  # by class id
    reported_classes: Sequence[str]

    def run_network(self, context: RunContext, image: Buffer, confidence: float) -> Buffer:
        """Run on `image` at its own size, and return the output on the backend."""

    def decode_output(self, output: NDArray[Any], image_size: Size, confidence: float) -> Detections:
        """Return the detections in the pixels of the image that `run_network` received."""


class ShipDetector:
    def __init__(self, backend: Backend, weights: Weights, classes: Sequence[str]) -> None:
        self._backend, self._runner = backend, backend.load_graph(make_detector_spec(weights))
        self._size_multiple = weights.descriptor.size_multiple
        class_ids = select_class_ids(weights.class_names, classes or weights.class_names, weights.origin)
        self._columns = [0, 1, 2, 3, *(4 + class_id for class_id in class_ids)]
        self.class_names: Sequence[str] = [weights.class_names[class_id] for class_id in class_ids]
        self.reported_classes: Sequence[str] = self.class_names

    def run_network(self, context: RunContext, image: Buffer, confidence: float) -> Buffer:
        padded = self._backend.pad_image(image, *self._compute_padding(get_size(image)), PADDING_VALUE)
        return self._runner(context, padded)[0]

    def decode_output(self, output: NDArray[Any], image_size: Size, confidence: float) -> Detections:
        candidates = output[:, self._columns]
        if not np.isfinite(candidates).all():
            raise FloatingPointError("the detector produced NaN")
        top, _, left, _ = self._compute_padding(image_size)
        return Detections.from_candidates(candidates, confidence).translate_boxes((-left, -top))

    def _compute_padding(self, size: Size) -> tuple[int, int, int, int]:
        """Return the top, bottom, left and right padding that centres an image of `size`."""
        rows, columns = np.subtract(round_up_size(size, self._size_multiple), size).tolist()
        return rows // 2, rows - rows // 2, columns // 2, columns - columns // 2


class UltralyticsDetector:
    """Ultralytics' predictor takes a host image, so each pass costs an extra device round trip."""

    def __init__(self, backend: Backend, name: str, classes: Sequence[str]) -> None:
        from ultralytics import YOLO
        from ultralytics.utils.downloads import GITHUB_ASSETS_NAMES

        path = expand_path(name)
        if not os.path.exists(path) and name not in GITHUB_ASSETS_NAMES:
            raise WeightsError(f"{name}: no such file")
        if os.path.isfile(path):
            check_zeroed_pages(path)
        self._backend, self._lock = backend, threading.Lock()
        try:
            self._model = YOLO(path, task="detect")
            boxes = self._predict_boxes(np.zeros((64, 64, 3), np.uint8), 0.5, None)
            self.class_names: Sequence[str] = list(self._model.names.values())
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise WeightsError(f"{name}: Ultralytics failed to run it ({type(error).__name__}: {cause})") from None
        if boxes is None:
            raise WeightsError(f"{name}: not a detection model")
        self._class_ids = select_class_ids(self.class_names, classes or select_default_classes(self.class_names), name)
        self.reported_classes: Sequence[str] = [self.class_names[class_id] for class_id in self._class_ids]

    def run_network(self, context: RunContext, image: Buffer, confidence: float) -> Buffer:
        (bgr,) = self._backend.download_buffers(image)
        with self._lock:
            return self._backend.upload_array(self._predict_boxes(bgr, confidence, self._class_ids).data.cpu().numpy())

    def decode_output(self, output: NDArray[Any], image_size: Size, confidence: float) -> Detections:
        return Detections(output[:, :4].astype(float), output[:, 4].astype(float), output[:, 5].astype(int))

    def _predict_boxes(self, bgr: Bgr, confidence: float, class_ids: list[int] | None) -> Any:
        options = {"conf": confidence, "iou": NMS_IOU_THRESHOLD, "classes": class_ids, "agnostic_nms": True}
        side = max(round_up_size(get_size(bgr), STRIDES[-1]))
        return self._model.predict(bgr, imgsz=side, device=self._backend.device, verbose=False, **options)[0].boxes


def select_default_classes(class_names: Sequence[str]) -> Sequence[str]:
    """Return the vessels and buoys of a general-purpose model, and every class of any other."""
    is_general_purpose = {name.casefold() for name in class_names} >= GENERAL_PURPOSE_CLASSES
    marine_names = [name for name in class_names if is_vessel_name(name) or is_buoy_name(name)]
    return marine_names if is_general_purpose and marine_names else class_names


def select_class_ids(class_names: Sequence[str], requested: Sequence[str], model_name: str) -> list[int]:
    requested_names = {name.casefold() for name in requested}
    class_ids = [class_id for class_id, name in enumerate(class_names) if name.casefold() in requested_names]
    if not class_ids:
        raise ConfigurationError(
            f"{model_name} has none of the classes {', '.join(requested)}; it has {', '.join(class_names)}"
        )
    unselected_names = {name.casefold() for name in class_names} - requested_names
    for name in sorted(requested_names - {name.casefold() for name in class_names}):
        # One list may serve several models, but a typo would hide a class of this one.
        if similar_names := get_close_matches(name, unselected_names, 1, TYPO_SIMILARITY):
            raise ConfigurationError(f"{model_name} has no class {name}; did you mean {similar_names[0]}?")
        log.warning("%s has no class %s", model_name, name)
    return class_ids


def is_ultralytics_model(name: str) -> bool:
    return name.lower().rstrip("/").endswith(ULTRALYTICS_SUFFIXES)


def load_detector(backend: Backend, name: str, classes: Sequence[str]) -> Detector:
    detector: Detector
    if is_ultralytics_model(name):
        detector = UltralyticsDetector(backend, name, classes)
    else:
        detector = ShipDetector(backend, read_weights(name, "detect"), classes)
    if name != "ship-n":
        log.info("%s reports the classes %s", name, ", ".join(detector.reported_classes))
    return detector
