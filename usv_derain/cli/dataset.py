"""Pick the most instructive frames of recordings, and write them as a model-labelled data set."""

import argparse
import shlex
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

from usv_derain.cli.flags import add_range_flags, add_setting_flags, load_frame_range, load_settings
from usv_derain.cli.params_file import find_camera_topic
from usv_derain.core.errors import ConfigurationError
from usv_derain.core.options import split_commas
from usv_derain.core.output_files import reserve_outputs

MAX_FRAME_COUNT = 10_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", type=Path, nargs="+", metavar="INPUT", help="bags, videos or image directories")
    parser.add_argument("output", type=Path, metavar="OUTPUT", help="a new directory, or a data set to add to")
    parser.add_argument("--frames", type=int, default=200, metavar="N", help="how many frames to add (default: 200)")
    parser.add_argument("--topic", help="the camera topic of bags that have several, or several separated by commas")
    parser.add_argument("--fps", type=float, help="treat a directory's images as a sequence at this rate")
    add_range_flags(parser)
    add_setting_flags(parser)


def run_command(arguments: argparse.Namespace) -> None:
    if not 1 <= arguments.frames <= MAX_FRAME_COUNT:
        raise ConfigurationError(f"--frames must be from 1 to {MAX_FRAME_COUNT}, not {arguments.frames}")
    frame_range, output_directory = load_frame_range(arguments), arguments.output

    from usv_derain.core.terminal import escape_unprintable
    from usv_derain.recordings.reader import ImageFiles, is_bag, open_recording
    from usv_derain.tools.dataset.run import extend_dataset
    from usv_derain.tools.dataset.source import Source

    sources = []
    for path in {path.resolve(): path for path in arguments.inputs}.values():
        topics: Any = split_commas(arguments.topic or "") if path.exists() and is_bag(path) else ()
        for topic in dict.fromkeys(topics or [None]):
            settings = load_settings(arguments, partial(find_camera_topic, path, topic))
            if "detect" not in settings.stages:
                raise ConfigurationError(f"dataset needs the detect stage, but stages is {','.join(settings.stages)!r}")
            recording = open_recording(path, topic, arguments.fps, frame_range=frame_range)
            if isinstance(recording, ImageFiles):
                recording.exclude_directory(output_directory)
            sources.append(Source(recording, settings))
    with reserve_outputs([output_directory], True, arguments.inputs):
        update = extend_dataset(sources, output_directory, arguments.frames)

    splits, counts = Counter(entry.split for entry in update.added), update.frame_counts
    lines = [
        f"Added {len(update.added)} frames to {output_directory} ({splits['train']} train, {splits['val']} val), "
        f"with {sum(len(entry.boxes) for entry in update.added)} model-labelled boxes. "
        f"It now has {update.total_count} frames. Read {counts['read']}, of which {counts['blind']} were blind."
    ]
    if len(update.added) < arguments.frames:
        lines.append(
            f"That is fewer than --frames {arguments.frames}: the others are blind, near duplicates, "
            "or neighbours of a frame in the other split."
        )
    if update.added:
        command = ["usv-derain", "train", "ship-n", "--data", str(output_directory / "data.yaml"), "--minutes", "20"]
        lines.append(f"The selection is shown in {output_directory / update.sheet_names[0]}.")
        lines.append(f"Correct the labels, then run: {shlex.join(command)} --output my_ships.safetensors")
    print("\n".join(map(escape_unprintable, lines)))
