"""Measure on your own recordings whether restoration, other weights or other settings help."""

import argparse
import sys
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from usv_derain.cli.flags import (
    add_option_flags,
    add_range_flags,
    add_setting_flags,
    get_overrides,
    list_setting_inputs,
    load_compared_settings,
    load_frame_range,
    load_settings,
)
from usv_derain.cli.params_file import find_camera_topic
from usv_derain.core.errors import ConfigurationError
from usv_derain.core.output_files import reserve_outputs
from usv_derain.core.settings import Settings
from usv_derain.evaluation.config import EvaluationConfig, add_dataset_labels, make_jobs
from usv_derain.evaluation.dataset_layout import YAML_SUFFIXES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", type=Path, nargs="+", metavar="INPUT", help="bags, videos, image directories or data.yaml"
    )
    for name, help_text in (
        ("labels", "YOLO or VOC directory, COCO file, Detection2DArray topic, or `clear`; once, or once per input"),
        ("target", "directory or topic of clean images; once, or once per input"),
        ("fail-below", "exit with 1 if a method's AP50 (PSNR without labels) is lower; or NAME=X, such as gain=0"),
    ):
        parser.add_argument(f"--{name}", action="append", default=[], metavar="X", help=help_text)
    parser.add_argument("--report", type=Path, metavar="FILE", help="write an HTML report")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the metrics as JSON")
    parser.add_argument("--force", action="store_true", help="replace existing output")
    parser.add_argument("--jobs", type=int, default=1, help="number of recordings to evaluate in parallel")
    parser.add_argument("--cluster", metavar="ADDRESS", help="run on this Dask scheduler's workers")
    add_option_flags(parser, EvaluationConfig, "evaluation options")
    add_range_flags(parser)
    add_setting_flags(parser)


def run_command(arguments: argparse.Namespace) -> int:
    config = EvaluationConfig(**get_overrides(arguments, EvaluationConfig))
    frame_range = load_frame_range(arguments)
    parameter_files = [name for name in config.compare if name.lower().endswith(YAML_SUFFIXES)]
    # `--node` and `--camera` may be meant for the compared files alone.
    has_only_compared_files = parameter_files and not arguments.params_file
    own_arguments = vars(arguments) | ({"node": None, "camera": None} if has_only_compared_files else {})

    @cache
    def load_job_fields(path: Path, target: str | None) -> dict[str, Any]:
        # Added haze brightens a frame, with no auto-exposure, so its target is darker than the input.
        defaults = {"keep_exposure": 0} if config.weather else {}
        get_topic = partial(find_camera_topic, path, config.topic, target)
        settings = load_settings(argparse.Namespace(**own_arguments), get_topic, **defaults)
        files = {name: load_compared_settings(Path(name), arguments, get_topic, **defaults) for name in parameter_files}
        return {"settings": settings, "file_settings": files, "frame_range": frame_range}

    jobs = make_jobs(arguments.inputs, arguments.labels, arguments.target, config, Settings())
    jobs = [add_dataset_labels(replace(job, **load_job_fields(job.path, job.target))) for job in jobs]
    if arguments.jobs < 1:
        raise ConfigurationError(f"--jobs must be at least 1, not {arguments.jobs}")

    from usv_derain.evaluation import distributed, report, table, verdict
    from usv_derain.evaluation.yolo_names import list_names_files

    thresholds = [verdict.parse_threshold(text) for text in arguments.fail_below]
    inputs: list[Path | str | None] = [*arguments.inputs]
    for job in jobs:
        inputs += job.path, job.labels, job.target
        for settings in (job.settings, *job.file_settings.values()):
            inputs += list_setting_inputs(arguments, settings, *config.compare)
        inputs += list_names_files(Path(job.labels)) if job.labels and Path(job.labels).exists() else ()
    with reserve_outputs((arguments.report, arguments.json), arguments.force, dict.fromkeys(inputs)):
        evaluation = distributed.evaluate_jobs(jobs, arguments.jobs, arguments.cluster)
        scores = evaluation.summary
        if evaluation.results:
            table.print_summary(scores)
            if arguments.json:
                report.write_json(evaluation, arguments.json)
            if arguments.report:
                report.write_html(evaluation, arguments.report)
    threshold_failures = [
        message
        for summary in scores["recordings"]
        for metric, threshold in thresholds
        for message in verdict.check_threshold(summary, metric, threshold)
    ]
    errors = [error if name in error else f"{name}: {error}" for name, error in scores["errors"].items()]
    for line in (*errors, *threshold_failures):
        print(f"usv-derain: {line}", file=sys.stderr)
    return 2 if errors else int(bool(threshold_failures))
