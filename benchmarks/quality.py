"""Reproduce the results in docs/models.md and docs/pipeline.md from a directory with the test sets named there."""

import argparse
import io
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from usv_derain import Pipeline, Settings
from usv_derain.cli.flags import add_setting_flags, load_settings
from usv_derain.core.frames import MAX_SIDE, Bgr, fit_size, get_size
from usv_derain.evaluation.class_mapping import BUOY, SHIP
from usv_derain.evaluation.config import EvaluationConfig, Job
from usv_derain.evaluation.detection_metrics import Array, Matches
from usv_derain.evaluation.methods import MIN_CONFIDENCE
from usv_derain.evaluation.samples import Sample, SampleReader, read_image_pairs
from usv_derain.evaluation.scoring import LATENCY_PREFIX, score_samples
from usv_derain.messages.encodings import read_image
from usv_derain.recordings.images import list_files
from usv_derain.recordings.pairs import find_pairs
from usv_derain.synthetic.weather import SyntheticWeather

SUITES = ("derain", "dehaze", "detect", "distant", "soft", "weather", "real", "gate")
MAX_CLEAR_PSNR_DB = 60
SHIP_SETS = ("ships-horizon", "ships-distant", "ships-real-fog", "ships-sea-fog", "ships-small-craft", "ships-canal")
CONTRAST_WINDOW = (15, 15)
CLIPPED_LEVEL = 250
ONE_PASS: dict[str, Any] = {"stages": "detect", "detector_size": 640}


class QualityBenchmark:
    """Each `measure_<suite>` method yields the output lines of one suite."""

    def __init__(self, data_directory: Path, settings: Settings) -> None:
        self._data_directory, self._default_pipeline = data_directory, Pipeline(settings)

    def measure_derain(self) -> Iterator[str]:
        yield from self._score_restorer("derain", "psnr_y", {"rain100l": MAX_SIDE})

    def measure_dehaze(self) -> Iterator[str]:
        yield from self._score_restorer("dehaze", "psnr_rgb", {"hsts": MAX_SIDE, "nh-haze": 800})

    def measure_detect(self) -> Iterator[str]:
        for name, class_name in (*((name, SHIP) for name in SHIP_SETS), ("buoys", BUOY)):
            samples = self._read_samples(name)
            for title, changes in {"one pass": ONE_PASS, "detector only": {"stages": "detect"}, "default": {}}.items():
                yield f"{name}, {title}: {self._score_detection(samples, class_name, **changes)}"

    def measure_distant(self) -> Iterator[str]:
        samples = self._read_samples("ships-distant")
        variants: list[dict[str, Any]] = [{"detector_size": 640}, {}, {"detector_size": 1280}, {"tiles": True}]
        for changes in variants:
            yield f"ships-distant, {changes}: {self._score_detection(samples, stages='detect', **changes)}"
        for name in ("ships-horizon", "ships-small-craft"):
            samples = [_resize_sample(sample, 1920) for sample in self._read_samples(name)]
            for changes in (ONE_PASS, {"stages": "detect"}):
                yield f"{name} at 1920 pixels, {changes}: {self._score_detection(samples, **changes)}"

    def measure_soft(self) -> Iterator[str]:
        soft = [_encode_soft_video(sample) for sample in self._read_samples("ships-horizon")]
        for title, samples in {"soft": soft, "soft, between bars": list(map(_add_bars, soft))}.items():
            for changes in ({"stages": "detect"}, {}):
                yield f"ships-horizon, {title}, {changes}: {self._score_detection(samples, **changes)}"

    def measure_weather(self) -> Iterator[str]:
        for kind in ("rain", "haze", "both"):
            samples = self._read_samples("ships-horizon", kind)
            for changes in ({"stages": "detect"}, {}):
                yield f"ships-horizon in synthetic {kind}, {changes}: {self._score_detection(samples, **changes)}"

    def measure_real(self) -> Iterator[str]:
        """Score the restored images of real weather under the default settings."""
        pipelines = self._build_pipeline(stages=()), self._build_pipeline(stages="derain,dehaze")
        pairs = find_pairs(self._data_directory / "gt-rain")
        psnrs = np.column_stack([_score_pairs(pipeline, pairs, "psnr_rgb") for pipeline in pipelines])
        yield f"gt-rain, input and default: {psnrs.round(2).tolist()}, mean {psnrs.mean(0).round(2)}"
        targets = {path.stem: read_image(path) for path in list_files(self._data_directory / "rain-video/target")}
        samples = [
            Sample(path.name, read_image(path), int(path.stem) / 30, target=targets.get(path.stem))
            for path in list_files(self._data_directory / "rain-video/input")
        ]
        records = score_samples(samples, dict(zip(("input", "default"), pipelines, strict=True)))
        gains = records["default"].get_series("psnr_y") - records["input"].get_series("psnr_y")
        yield f"rain-video as a stream: {np.nanmean(gains):+.2f} dB on Y"
        for name in ("ships-sea-fog/images", "real-sea-haze"):
            results = [(bgr, pipelines[1](bgr)) for bgr in self._read_images(name)]
            dehazed = [(bgr, result.image) for bgr, result in results if "dehaze" in result.applied]
            yield (
                f"{name}, {len(dehazed)} dehazed: "
                f"lowest brightness ratio {min(after.mean() / before.mean() for before, after in dehazed):.2f}, "
                f"median local contrast ratio {np.median([_compute_contrast_ratio(*pair) for pair in dehazed]):.2f}, "
                f"most clipped {max((after.max(2) > CLIPPED_LEVEL).mean() for _, after in dehazed):.1%}"
            )

    def measure_gate(self) -> Iterator[str]:
        pipeline = self._build_pipeline(stages="derain,dehaze")
        real_sets = ("river-sequence", "real-rain", "real-sea-haze", "ships-rigging")
        ship_sets = (f"{name}/images" for name in SHIP_SETS)
        for name in ("rain100l/input", "hsts/input", *real_sets, *ship_sets):
            applied = [pipeline(bgr).applied for bgr in self._read_images(name)]
            derained, dehazed = (sum(stage in stages for stages in applied) for stage in ("derain", "dehaze"))
            yield f"{name}: of {len(applied)}, {derained} derained, {dehazed} dehazed, {applied.count(())} unchanged"
        clear = self._read_images("river-sequence")
        touched_count = sum(bool(pipeline(bgr, 100 + index / 10).applied) for index, bgr in enumerate(clear))
        derainer = self._build_pipeline(stages="derain", gate=False)
        psnrs = [cv2.PSNR(derainer(bgr, index / 10).image, bgr) for index, bgr in enumerate(clear)]
        yield f"river-sequence as a stream: {touched_count} changed; always derained, at least {min(psnrs):.1f} dB"
        add_haze = SyntheticWeather("haze", 0.6)
        restored = [pipeline(add_haze(bgr, 0), index / 10).image for index, bgr in enumerate(clear)]
        flickers = ", ".join(f"{_compute_flicker(frames):.2f}" for frames in (clear, restored))
        yield f"river-sequence, brightness change per frame when clear and when dehazed: {flickers} grey levels"

    def _build_pipeline(self, **changes: Any) -> Pipeline:
        return Pipeline(self._default_pipeline.settings, models=self._default_pipeline.models, **changes)

    def _read_images(self, name: str) -> list[Bgr]:
        return [read_image(path) for path in list_files(self._data_directory / name)]

    def _score_restorer(self, stage: str, metric: str, max_sides: dict[str, int]) -> Iterator[str]:
        # The targets of synthetic haze are darker than their inputs, so the exposure is not kept.
        pipeline = self._build_pipeline(stages=stage, gate=False, keep_exposure=0)
        for name, max_side in max_sides.items():
            psnrs = _score_pairs(pipeline, find_pairs(self._data_directory / name), metric, max_side)
            yield f"{name}: {psnrs.mean():.2f} dB"
        # A clear image is its own target.
        clear_paths = list_files(self._data_directory / "ships-horizon/images")[::6]
        psnrs = _score_pairs(pipeline, [(path, path) for path in clear_paths], "psnr_rgb", 800)
        yield f"clear: {psnrs.clip(max=MAX_CLEAR_PSNR_DB).mean():.1f} dB"

    def _read_samples(self, name: str, weather: Any = None) -> list[Sample]:
        directory, settings = self._data_directory / name, self._default_pipeline.settings
        config = EvaluationConfig()
        job = Job(
            directory / "images", name, config, settings, str(directory / "labels"), weather=weather, strength=0.6
        )
        return [replace(sample, target=None) for sample in SampleReader(job).read_samples()]

    def _score_detection(self, samples: list[Sample], class_name: str = SHIP, **changes: Any) -> str:
        pipeline = self._build_pipeline(candidate_score=MIN_CONFIDENCE, **changes)
        record = score_samples(samples, {"pipeline": pipeline})["pipeline"]
        matches = Matches.concatenate(record.matches[class_name])
        return (
            f"AP50 {matches.ap50:.3f}, recall {matches.compute_recall_by_size()['all']:.2f}, "
            f"{matches.count_false_positives() / record.frame_count:.2f} false positives per frame, "
            f"{np.median(record.get_series(LATENCY_PREFIX + 'detect')):.0f} ms"
        )


def _score_pairs(pipeline: Pipeline, pairs: list[tuple[Path, Path]], metric: str, max_side: int = MAX_SIDE) -> Array:
    samples = (sample.downscale_images(max_side) for sample in read_image_pairs(pairs))
    return score_samples(samples, {"pipeline": pipeline})["pipeline"].get_series(metric)


def _replace_image(sample: Sample, bgr: Bgr, scale_xy: Any = (1, 1), offset_xy: Any = (0, 0)) -> Sample:
    scale, offset = np.tile(scale_xy, 2), np.tile(offset_xy, 2)
    labels = sample.ground_truth and replace(sample.ground_truth, boxes=sample.ground_truth.boxes * scale + offset)
    return replace(sample, bgr=bgr, ground_truth=labels)


def _resize_sample(sample: Sample, long_side: int) -> Sample:
    """The sides are even, as H.264 requires."""
    size = [side // 2 * 2 for side in fit_size(get_size(sample.bgr), long_side)]
    scale_xy = np.divide(size, get_size(sample.bgr))[::-1]
    interpolation = cv2.INTER_AREA if scale_xy[0] < 1 else cv2.INTER_CUBIC
    return _replace_image(sample, cv2.resize(sample.bgr, size[::-1], interpolation=interpolation), scale_xy)


def _encode_soft_video(sample: Sample) -> Sample:
    """Return the image at a third of its resolution and half its contrast, through H.264 at CRF 23."""
    small, buffer = _resize_sample(sample, max(get_size(sample.bgr)) // 3), io.BytesIO()
    dull = ((small.bgr + small.bgr.mean()) / 2).astype(np.uint8)
    with av.open(buffer, "w", format="h264") as container:
        stream = container.add_stream("libx264", 25, {"crf": "23"}, width=dull.shape[1], height=len(dull))
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(dull, format="bgr24")), *stream.encode()])
    with av.open(io.BytesIO(buffer.getvalue()), "r", format="h264") as source:
        return _replace_image(small, next(source.decode(video=0)).to_ndarray(format="bgr24"))


def _add_bars(sample: Sample) -> Sample:
    thickness = len(sample.bgr) // 5
    return _replace_image(sample, np.pad(sample.bgr, ((thickness,) * 2, (0, 0), (0, 0))), offset_xy=(0, thickness))


def _compute_contrast_ratio(before: Bgr, after: Bgr) -> float:
    """Local contrast is the mean of the grey level's standard deviation in `CONTRAST_WINDOW`."""
    contrasts = []
    for bgr in (before, after):
        gray = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY).astype(float)
        variance = cv2.blur(gray**2, CONTRAST_WINDOW) - cv2.blur(gray, CONTRAST_WINDOW) ** 2
        contrasts.append(np.sqrt(variance.clip(min=0)).mean())
    return float(contrasts[1] / contrasts[0])


def _compute_flicker(frames: list[Bgr]) -> float:
    return float(np.abs(np.diff([frame.mean() for frame in frames])).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("suites", nargs="+", choices=SUITES)
    add_setting_flags(parser)
    arguments = parser.parse_args()
    benchmark = QualityBenchmark(arguments.data, load_settings(arguments))
    for suite in arguments.suites:
        for line in getattr(benchmark, f"measure_{suite}")():
            print(line, flush=True)


if __name__ == "__main__":
    main()
