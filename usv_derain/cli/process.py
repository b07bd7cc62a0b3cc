"""Restore an image, a directory, a video or a bag, and detect its ships."""

import argparse
import itertools
from functools import partial
from pathlib import Path
from typing import Any

from usv_derain.cli.flags import (
    add_range_flags,
    add_setting_flags,
    list_setting_inputs,
    load_frame_range,
    load_settings,
)
from usv_derain.cli.params_file import find_camera_topic
from usv_derain.core.camera_names import get_camera_names
from usv_derain.core.errors import ConfigurationError
from usv_derain.core.options import split_commas
from usv_derain.core.output_files import reserve_outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path)
    output_help = "the same type as the input, a video, or a .jsonl file for detections alone"
    # With nargs="?", argparse before Python 3.12 refuses a flag between the two paths.
    parser.add_argument("output", type=Path, help=output_help).required = False
    parser.add_argument("--topic", help="the camera topic of a bag that has several, or several separated by commas")
    parser.add_argument("--fps", type=float, help="treat a directory's images as a sequence at this rate")
    parser.add_argument("--detections", type=Path, metavar="FILE", help="also write one JSON line per frame")
    parser.add_argument("--draw", action="store_true", help="draw the boxes on the images")
    parser.add_argument("--namespace", default="", help="put the new topics of a bag under this name")
    parser.add_argument("--force", action="store_true", help="replace existing output")
    add_range_flags(parser)
    add_setting_flags(parser)


def run_command(arguments: argparse.Namespace) -> None:
    output_path, detections_path = arguments.output, arguments.detections
    if output_path and output_path.suffix.lower() == ".jsonl":
        if detections_path:
            raise ConfigurationError(f"{output_path} and --detections {detections_path} both name the detections file")
        output_path, detections_path = None, output_path
    if not (output_path or detections_path):
        raise ConfigurationError("pass an OUTPUT, --detections FILE, or both")
    frame_range = load_frame_range(arguments)
    topics: Any = split_commas(arguments.topic or "") or (None,)
    names = get_camera_names(topics, split_commas(arguments.camera or "")) if len(topics) > 1 else [""]
    camera_settings = []
    for topic, name in zip(topics, names, strict=True):
        # `--camera` names the outputs of several cameras, with or without a parameter file.
        camera = (name or arguments.camera) if arguments.camera and (arguments.params_file or not name) else None
        camera_arguments = argparse.Namespace(**vars(arguments) | {"camera": camera})
        camera_settings.append(load_settings(camera_arguments, partial(find_camera_topic, arguments.input, topic)))

    from usv_derain.pipeline.models import Models
    from usv_derain.pipeline.pipeline import Pipeline
    from usv_derain.recordings.reader import open_recording
    from usv_derain.tools.destination import Destination
    from usv_derain.tools.process import CameraInput, process_recording

    recordings = [open_recording(arguments.input, topic, arguments.fps, frame_range=frame_range) for topic in topics]
    destination = Destination(output_path, detections_path, arguments.draw, arguments.namespace)
    destination.validate_for(recordings)
    input_paths = [
        arguments.input,
        *(path for each in camera_settings for path in list_setting_inputs(arguments, each)),
    ]
    with reserve_outputs((output_path, detections_path), arguments.force, input_paths):
        models, track_ids = Models(camera_settings[0]), itertools.count(1)
        pipelines = [
            Pipeline(each, models=models, allow_fallback=False, track_ids=track_ids) for each in camera_settings
        ]
        counts = process_recording(list(map(CameraInput, recordings, pipelines, names)), destination)
    print(f"wrote {output_path or detections_path}: " + ", ".join(f"{count} {name}" for name, count in counts.items()))
