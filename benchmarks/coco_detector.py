"""Measure whether restoration helps a detector not trained on the synthetic weather: COCO's DETR-R50, beside ship-n.

Needs `pip install transformers timm`, and downloads facebook/detr-resnet-50.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from usv_derain import Detection, Settings
from usv_derain.core.frames import Bgr
from usv_derain.evaluation.class_mapping import SHIP
from usv_derain.evaluation.config import EvaluationConfig, Job
from usv_derain.evaluation.detection_metrics import Matches, compute_gain_interval
from usv_derain.evaluation.methods import MIN_CONFIDENCE, RAW, RESTORED, MethodFunction, build_methods
from usv_derain.evaluation.samples import SampleReader
from usv_derain.evaluation.scoring import MethodRecord, score_samples
from usv_derain.pipeline.result import Result

MODEL_NAME = "facebook/detr-resnet-50"
DETR_RAW, DETR_RESTORED = "DETR, raw", "DETR, restored"


class DetrDetector:
    def __init__(self, long_side: int) -> None:
        size = {"shortest_edge": long_side, "longest_edge": long_side}
        self._processor: Any = AutoImageProcessor.from_pretrained(MODEL_NAME, size=size)
        self._model: Any = AutoModelForObjectDetection.from_pretrained(MODEL_NAME).eval()
        self._last_image: Bgr | None = None
        self._last_detections: list[Detection] = []

    def replace_detections(self, method: MethodFunction, bgr: Bgr, stamp_sec: float | None) -> Result:
        """Run `method`, and replace its detections with DETR's on its output image."""
        result = method(bgr, stamp_sec)
        # DETR is slow, and the raw and restored images are equal if the gate stays closed.
        if self._last_image is None or not np.array_equal(result.image, self._last_image):
            self._last_image, self._last_detections = result.image, self._detect_boats(result.image)
        result.detections, result.candidates = [], self._last_detections
        return result

    @torch.no_grad()
    def _detect_boats(self, bgr: Bgr) -> list[Detection]:
        output = self._model(**self._processor(bgr[..., ::-1].copy(), return_tensors="pt"))
        (objects,) = self._processor.post_process_object_detection(output, MIN_CONFIDENCE, [bgr.shape[:2]])
        is_boat = objects["labels"] == self._model.config.label2id["boat"]
        boxes, scores = objects["boxes"][is_boat].tolist(), objects["scores"][is_boat].tolist()
        return [Detection(tuple(box), score, "boat") for box, score in zip(boxes, scores, strict=True)]


def format_comparison(raw_record: MethodRecord, restored_record: MethodRecord) -> str:
    raw, restored = (Matches.concatenate(record.matches[SHIP]) for record in (raw_record, restored_record))
    low, high = compute_gain_interval(raw, restored, raw_record.frame_count, block_length=1)
    return f"{raw.ap50:.3f} | {restored.ap50:.3f} | {low:+.3f} to {high:+.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a directory with images/ and labels/")
    parser.add_argument("--weather", nargs="+", default=["clear"], choices=("clear", "rain", "haze", "both"))
    parser.add_argument("--strength", type=float, default=0.6)
    parser.add_argument("--detector-size", type=int, default=640)
    parser.add_argument("--detr-size", type=int, default=800)
    arguments = parser.parse_args()
    settings, detr = Settings(detector_size=arguments.detector_size), DetrDetector(arguments.detr_size)
    methods: dict[str, MethodFunction] = dict(build_methods(settings, compared_names=()))
    methods[DETR_RAW] = partial(detr.replace_detections, methods[RAW])
    methods[DETR_RESTORED] = partial(detr.replace_detections, methods[RESTORED])

    print("| Weather | Restored frames | ship-n raw | restored | gain, 95% | DETR raw | restored | gain, 95% |")
    for weather in arguments.weather:
        job = Job(
            path=arguments.data / "images",
            name=arguments.data.name,
            config=EvaluationConfig(),
            settings=settings,
            labels=str(arguments.data / "labels"),
            weather=None if weather == "clear" else weather,
            strength=arguments.strength,
        )
        # Only detection is reported, so drop the targets, whose SSIM is slow to compute.
        samples = (replace(sample, target=None) for sample in SampleReader(job).read_samples())
        records = score_samples(samples, methods)
        is_restored = records[RESTORED].get_series("restored")
        ship_n_cells = format_comparison(records[RAW], records[RESTORED])
        detr_cells = format_comparison(records[DETR_RAW], records[DETR_RESTORED])
        print(
            f"| {weather} | {is_restored.sum():.0f} of {len(is_restored)} | {ship_n_cells} | {detr_cells} |", flush=True
        )


if __name__ == "__main__":
    main()
