"""Measure the blind and degraded states and the lens share on the test sets, for docs/visibility.md."""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from usv_derain import Detection, Pipeline
from usv_derain.cli.flags import add_setting_flags, load_settings
from usv_derain.core.frames import Bgr, fit_size, get_size
from usv_derain.evaluation.label_files import read_yolo
from usv_derain.geometry.boxes import Boxes, compute_ious
from usv_derain.messages.encodings import read_image
from usv_derain.recordings.images import list_files
from usv_derain.recordings.reader import open_recording
from usv_derain.synthetic import visibility

SHIP_SETS = ("horizon", "distant", "real-fog", "sea-fog", "small-craft", "canal", "rigging")
REAL_SETS = (*(f"ships-{name}" for name in SHIP_SETS), "buoys", "real-sea-haze", "real-rain", "dense-haze/input")
STREAM_HZ = 10
Renderer = Callable[[Bgr, np.random.Generator], Bgr]
DEGRADATIONS: dict[str, Renderer] = {
    "original": lambda bgr, _: bgr,
    **{f"gain {gain}, sigma 6": partial(visibility.render_dusk, gain=gain) for gain in (0.3, 0.2, 0.12, 0.08)},
    **{f"transmission {each}": partial(visibility.render_fog, transmission=each) for each in (0.2, 0.12, 0.08, 0.05)},
    **{f"cover {share}": partial(visibility.render_tarpaulin, share=share) for share in (0.2, 0.35, 0.5)},
    **{f"drops {share}": partial(visibility.render_drops, share=share) for share in (0.05, 0.15, 0.25, 0.4)},
    "night with lights": visibility.render_night,
}


class VisibilityBenchmark:
    def __init__(self, data_directory: Path, pipeline: Pipeline) -> None:
        self._data_directory, self._pipeline, self._rng = data_directory, pipeline, np.random.default_rng(0)
        self._checker = Pipeline(models=pipeline.models, stages=())

    def measure_real(self) -> Iterator[str]:
        for name in (*REAL_SETS, "river-sequence", "tankers-in-haze.mp4"):
            frames = open_recording(self._data_directory / name).read_frames()
            results = [self._checker.begin(np.asarray(frame.bgr), frame.stamp_sec) for frame in frames]
            states = Counter(f"blind, {each.blind}" if each.blind else each.degraded or "ok" for each in results)
            wet_count = sum(each.lens_obscured > 0.03 for each in results)
            yield f"{name}: {dict(states)}; lens share above 0.03 in {wet_count}"

    def measure_lens(self) -> Iterator[str]:
        for name in ("lens-drops", "lens-clean"):
            paths = list_files(self._data_directory / name)
            yield f"{name}: {[round(self._checker.begin(read_image(path)).lens_obscured, 3) for path in paths]}"

    def measure_blind(self) -> Iterator[str]:
        """Each scene is clear for 0.5 s, blind for 2 s, then clear for 1 s."""
        scenes = [_limit_size(bgr) for name in SHIP_SETS for bgr, _ in self._read_samples(f"ships-{name}")][::3]
        for name, (render, _) in visibility.BLIND_RENDERERS.items():
            single_count, onsets_sec, recoveries_sec = 0, [], []
            for scene in scenes:
                blind_frames = [render(scene, self._rng) for _ in range(2)]
                clear_frames = [visibility.add_sensor_noise(scene, self._rng, 1) for _ in range(2)]
                frames = (3 * clear_frames)[:5] + STREAM_HZ * blind_frames + STREAM_HZ // 2 * clear_frames
                self._checker.reset()
                is_blind = [bool(self._checker.begin(bgr, index / STREAM_HZ).blind) for index, bgr in enumerate(frames)]
                onsets_sec.append(_compute_settling_sec(is_blind[5:-STREAM_HZ], True))
                recoveries_sec.append(_compute_settling_sec(is_blind[-STREAM_HZ:], False))
                single_count += bool(self._checker.begin(blind_frames[0]).blind)
            yield (
                f"{name}, {len(scenes)} scenes: blind from one frame {single_count}, on a stream "
                f"{np.isfinite(onsets_sec).sum()}; latest onset {max(filter(np.isfinite, onsets_sec))} s, "
                f"latest recovery {max(recoveries_sec)} s"
            )

    def measure_degraded(self) -> Iterator[str]:
        samples = self._read_samples("ships-horizon")
        for name, render in DEGRADATIONS.items():
            results = [self._pipeline.begin(render(bgr, self._rng)) for bgr, _ in samples]
            hits = [_flag_found(boxes, each.detections) for each, (_, boxes) in zip(results, samples, strict=True)]
            yield (
                f"{name}: recall {np.concatenate(hits).mean():.2f}; of {len(results)}, "
                f"{sum(bool(each.degraded) for each in results)} degraded and "
                f"{sum(bool(each.blind) for each in results)} blind; "
                f"median lens share {np.median([each.lens_obscured for each in results]):.2f}"
            )

    def _read_samples(self, name: str) -> list[tuple[Bgr, Boxes]]:
        samples = []
        for path in list_files(self._data_directory / name):
            bgr, label_path = read_image(path), path.parents[1] / f"labels/{path.stem}.txt"
            boxes = read_yolo(label_path)[:, :4] if label_path.exists() else np.zeros((0, 4))
            samples.append((bgr, boxes * np.tile(bgr.shape[1::-1], 2)))
        return samples


def _limit_size(bgr: Bgr) -> Bgr:
    return cv2.resize(bgr, fit_size(get_size(bgr), min(max(bgr.shape), 1280))[::-1], interpolation=cv2.INTER_AREA)


def _flag_found(boxes: Boxes, detections: list[Detection]) -> Boxes:
    return compute_ious(boxes, np.reshape([each.box for each in detections], (-1, 4))).max(1, initial=0) >= 0.5


def _compute_settling_sec(states: list[bool], expected: bool) -> float:
    """Return the time from which every state is `expected`, or infinity if the last one is not."""
    wrong_indices = [index for index, state in enumerate(states) if state != expected]
    return np.inf if states[-1] != expected else (max(wrong_indices, default=-1) + 1) / STREAM_HZ


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("measurements", nargs="+", choices=("real", "lens", "blind", "degraded"))
    add_setting_flags(parser)
    arguments = parser.parse_args()
    benchmark = VisibilityBenchmark(arguments.data, Pipeline(load_settings(arguments), allow_fallback=False))
    for name in arguments.measurements:
        for line in getattr(benchmark, f"measure_{name}")():
            print(line, flush=True)


if __name__ == "__main__":
    main()
