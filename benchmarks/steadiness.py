"""Measure how steadily the nearest ships of two real recordings are reported, for docs/pipeline.md."""

import argparse
from itertools import groupby
from pathlib import Path

import numpy as np

from usv_derain import Pipeline
from usv_derain.cli.flags import add_setting_flags, load_settings
from usv_derain.geometry.boxes import compute_ious
from usv_derain.recordings.reader import open_recording

# The boxes are approximate, so the overlap that counts is lower than that of AP50.
MIN_IOU = 0.3
# By recording: its frame rate, and each ship's model-labelled boxes by frame index. Other frames are interpolated.
# fmt: off
RECORDINGS = {
    "tankers-in-haze.mp4": (30, {
        "nearest ship": {
            0: (0, 150, 548, 320), 40: (0, 150, 548, 320),
            41: (445, 200, 660, 290), 142: (447, 205, 665, 292), 198: (500, 205, 672, 297),
            199: (272, 180, 375, 272), 296: (257, 178, 358, 268),
            297: (130, 198, 280, 253), 398: (108, 198, 256, 253),
            399: (20, 57, 540, 320), 488: (20, 57, 540, 320),
            489: (303, 242, 436, 296), 505: (312, 255, 450, 308), 538: (253, 260, 402, 318), 611: (312, 240, 460, 295),
            612: (356, 206, 558, 296), 636: (356, 208, 558, 298),
        },
    }),
    "river-sequence": (10, {
        "first boat": {0: (75, 192, 256, 337), 40: (0, 192, 215, 365), 80: (0, 175, 185, 384)},
        "second boat": {0: (247, 200, 300, 262), 40: (218, 205, 285, 280), 80: (186, 205, 262, 280)},
        "third boat": {0: (335, 200, 372, 228), 40: (323, 198, 363, 232), 80: (305, 190, 345, 228)},
    }),
}
# fmt: on


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    add_setting_flags(parser)
    arguments = parser.parse_args()
    pipeline = Pipeline(load_settings(arguments), allow_fallback=False)
    for name, (fps, ships) in RECORDINGS.items():
        pipeline.reset()
        frames = open_recording(arguments.data / name).read_frames()
        results = [pipeline.begin(np.asarray(frame.bgr), frame.index / fps).detections for frame in frames]
        boxes = [np.reshape([each.box for each in result if each.label == "ship"], (-1, 4)) for result in results]
        for ship, keyframes in ships.items():
            edges = np.transpose(list(keyframes.values()))
            expected = np.transpose([np.interp(range(len(boxes)), list(keyframes), edge) for edge in edges])
            is_found = [
                (compute_ious(box[None], each) >= MIN_IOU).any() for box, each in zip(expected, boxes, strict=True)
            ]
            gaps = [len(list(run)) for found, run in groupby(is_found) if not found]
            print(
                f"{name}, {ship}: reported in {np.mean(is_found):.1%} of frames, "
                f"{len(gaps)} dropouts, the longest {max(gaps, default=0) / fps:.2f} s"
            )
        print(f"{name}: {np.mean(list(map(len, results))):.2f} detections per frame")


if __name__ == "__main__":
    main()
