"""Time `usv-derain dataset` against `process` with detections alone, and measure its peak memory."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from usv_derain.core.frames import Size
from usv_derain.recordings.videos import open_video_writer
from usv_derain.synthetic.seascape import Seascape

FPS, FRAMES_PER_SCENE = 10, 25


def write_video(path: Path, frame_count: int, size: Size) -> None:
    with open_video_writer(path, FPS) as write_frame:
        for index in range(frame_count):
            if index % FRAMES_PER_SCENE == 0:
                scene = Seascape(size, seed=index)
            write_frame(scene(index / FPS), None)


def measure_command(*arguments: object) -> tuple[float, float]:
    """Return the seconds and the peak resident megabytes of one `usv-derain` command."""
    start_sec, command = time.monotonic(), [sys.executable, "-m", "usv_derain", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    return time.monotonic() - start_sec, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags are settings for both commands.")
    parser.add_argument("--lengths", type=int, nargs="+", default=[1000, 10_000], help="frames of each video")
    parser.add_argument("--height", type=int, default=720)
    parser.add_argument("--frames", type=int, default=200)
    parser.add_argument("--skip-process", action="store_true")
    arguments, settings = parser.parse_known_args()
    for length in arguments.lengths:
        with tempfile.TemporaryDirectory() as name:
            video, directory = Path(name, "video.mp4"), Path(name)
            write_video(video, length, (arguments.height, arguments.height * 16 // 9))
            measure_command("process", video, directory / "warm.jsonl", "--end", 1, *settings)  # fills the model cache
            seconds, peak_mb = measure_command(
                "dataset", video, directory / "set", "--frames", arguments.frames, *settings
            )
            line = f"{length} frames: dataset {seconds:.1f} s and {peak_mb:.0f} MB"
            if not arguments.skip_process:
                process_sec, process_mb = measure_command("process", video, directory / "all.jsonl", *settings)
                line += f"; process {process_sec:.1f} s and {process_mb:.0f} MB; ratio {seconds / process_sec:.2f}"
            print(line, flush=True)


if __name__ == "__main__":
    main()
