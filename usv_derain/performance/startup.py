"""Run as a new process: print the time of the first detections, and the peak memory over 20 frames."""

import json
import re
import sys
import time
from pathlib import Path


def main(candidate: str, settings_json: str, device: str, frame_path: str) -> None:
    import numpy as np
    import torch

    from usv_derain import Pipeline, Settings
    from usv_derain.performance.baseline import BaselinePipeline

    settings, frame = Settings(**json.loads(settings_json)), np.load(frame_path)
    pipeline = Pipeline(settings) if candidate == "ours" else BaselinePipeline(settings, device)
    pipeline(frame, 0)
    metrics = {"detection_time": time.time()}
    for index in range(1, 20):
        pipeline(np.roll(frame, index, 1), index / 30)
    # getrusage would include the peak of the parent process.
    metrics["peak_mb"] = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6
    if device != "cpu":
        metrics["device_peak_mb"] = torch.cuda.max_memory_reserved(device) / 1e6
    print(json.dumps(metrics))


if __name__ == "__main__":
    main(*sys.argv[1:])
