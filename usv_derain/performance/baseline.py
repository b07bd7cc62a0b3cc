"""The baseline: the same weights in eager FP32 with `YOLO.predict`, as a typical PyTorch node runs them."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from usv_derain import networks
from usv_derain.core.frames import Bgr
from usv_derain.core.settings import Settings
from usv_derain.geometry.detections import Detection
from usv_derain.inference.graphs.conversions import pad_to_multiple
from usv_derain.networks.weights_file import read_weights
from usv_derain.pipeline.deferred import NO_WEATHER
from usv_derain.pipeline.detectors import is_ultralytics_model
from usv_derain.pipeline.frame_stages import RESTORATION_STAGES
from usv_derain.pipeline.result import Result


class BaselinePipeline:
    def __init__(self, settings: Settings, device: str) -> None:
        from ultralytics import YOLO

        self._settings, self._device = settings, device
        stages = [stage for stage in RESTORATION_STAGES if stage in settings.stages]
        weights = [read_weights(getattr(settings, f"{stage}_model"), stage) for stage in stages]
        self._restorers = [(each.build_network().to(device), each.descriptor.size_multiple) for each in weights]
        self._yolo: Any = None
        if "detect" in settings.stages:
            name, thread_count = settings.detector_model, torch.get_num_threads()
            self._yolo = YOLO(name if is_ultralytics_model(name) else Path(networks.__file__).with_name("ship-n.yaml"))
            if not is_ultralytics_model(name):
                self._yolo.model = read_weights(name, "detect").build_network()
            self._detect_objects(np.zeros((64, 64, 3), np.uint8))
            torch.set_num_threads(thread_count)  # Ultralytics removes one thread, which would inflate the speed-up

    @torch.no_grad()
    def __call__(self, bgr: Bgr, stamp_sec: float | None = None) -> Result:
        height, width = bgr.shape[:2]
        if self._restorers:
            rgb = torch.from_numpy(bgr[..., ::-1].copy()).to(self._device).permute(2, 0, 1)[None] / 255
            for network, size_multiple in self._restorers:
                rgb = network(pad_to_multiple(rgb, size_multiple))[..., :height, :width].clamp(0, 1)
            bgr = np.ascontiguousarray((rgb[0] * 255).round().byte().permute(1, 2, 0).cpu().numpy()[..., ::-1])
        return Result(bgr, NO_WEATHER, self._detect_objects(bgr) if self._yolo else [], searched=bool(self._yolo))

    begin = __call__

    def _detect_objects(self, bgr: Bgr) -> list[Detection]:
        options = {"imgsz": self._settings.get_whole_frame_size(), "conf": self._settings.confidence, "verbose": False}
        prediction = self._yolo.predict(bgr, device=self._device, **options)[0].cpu()
        return [
            Detection(tuple(box.xyxy[0].tolist()), float(box.conf), prediction.names[int(box.cls)])
            for box in prediction.boxes
        ]
