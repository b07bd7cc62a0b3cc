"""Reproduce the rows of both papers' tables: train each row on the published split, then evaluate it."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from usv_derain.core.errors import ConfigurationError, RecordingError
from usv_derain.evaluation.samples import read_image_pairs
from usv_derain.evaluation.scoring import score_samples
from usv_derain.evaluation.summary import REFERENCE_METRICS
from usv_derain.networks.descriptors import DESCRIPTORS
from usv_derain.pipeline.pipeline import Pipeline
from usv_derain.recordings.images import get_natural_sort_key
from usv_derain.recordings.pairs import find_pairs
from usv_derain.training import distributed
from usv_derain.training.recipe import load_recipe
from usv_derain.training.run import train_model
from usv_derain.training.sources import PathPair, Sources

log = logging.getLogger(__name__)

SMOOTH_L1_LOSS = {"smooth-l1": 1}
NON_ADVERSARIAL_LOSS = SMOOTH_L1_LOSS | {"perceptual": 0.001, "ms-ssim": 0.2}
ADVERSARIAL_LOSS = {"adversarial": 0.005}


@dataclass(frozen=True)
class Paper:
    recipe: str
    # The published test split: this many scenes from the end of the data set.
    test_scene_count: int
    # The recipe overrides of each row.
    rows: dict[str, dict[str, Any]]


PAPERS = {
    "two-stage": Paper(
        "two-stage-paper",
        100,
        {
            "full": {},
            "dtdnet": {"network": {"sub_pixel": False, "pyramid": False}, "loss": {"mse": 1, "perceptual": 0.04}},
            "no-attention": {"network": {"attention": False}},
            "no-first-channel": {"network": {"first_extension": False}},
            "no-second-channel": {"network": {"second_extension": False}},
            "mse-only": {"loss": {"mse": 1}},
        },
    ),
    "dbcgan": Paper(
        "dbcgan-paper",
        5,
        {
            "full": {},
            "plain-unet": {"network": {"attention": False, "enhanced": False}, "loss": NON_ADVERSARIAL_LOSS},
            "first-branch": {"network": {"attention": False}, "loss": NON_ADVERSARIAL_LOSS},
            "second-branch": {"network": {"unet": False}, "loss": NON_ADVERSARIAL_LOSS},
            "no-gan": {"loss": NON_ADVERSARIAL_LOSS},
            "adversarial-only": {"loss": ADVERSARIAL_LOSS},
            "smooth-l1-only": {"loss": SMOOTH_L1_LOSS},
            "smooth-l1-adversarial": {"loss": SMOOTH_L1_LOSS | ADVERSARIAL_LOSS},
            "no-ms-ssim": {"loss": SMOOTH_L1_LOSS | ADVERSARIAL_LOSS | {"perceptual": 0.001}},
            "l2": {"loss": {"mse": 1, "perceptual": 0.001, "ms-ssim": 0.2} | ADVERSARIAL_LOSS},
        },
    ),
}


def find_published_split(directory: Path, test_scene_count: int) -> tuple[list[PathPair], list[PathPair]]:
    """Return the training and test pairs: `training/` and `testing/` as in Rain14000, or else split by scene number."""
    training_directories, test_directories = (
        sorted(path for path in directory.glob(pattern) if path.is_dir()) for pattern in ("[Tt]rain*", "[Tt]est*")
    )
    if training_directories and test_directories:
        return find_pairs(training_directories[0]), find_pairs(test_directories[0])
    pairs = find_pairs(directory)
    scenes = sorted({target for _, target in pairs}, key=get_natural_sort_key)
    if len(scenes) <= test_scene_count:
        raise RecordingError(
            f"{directory}: has {len(scenes)} scenes, but the test split alone needs {test_scene_count}"
        )
    test_scenes = set(scenes[-test_scene_count:])
    return [pair for pair in pairs if pair[1] not in test_scenes], [pair for pair in pairs if pair[1] in test_scenes]


def reproduce_rows(
    paper_name: str, data_directory: Path, output_directory: Path, rows: Sequence[str], device: str, **overrides: Any
) -> Iterator[tuple[str, dict[str, float]]]:
    """Train each row, and yield its name and mean test metrics. An interrupted row resumes from its checkpoint."""
    paper = PAPERS[paper_name]
    if unknown_rows := set(rows) - set(paper.rows):
        raise ConfigurationError(f"--rows: {', '.join(unknown_rows)} is not one of {', '.join(paper.rows)}")
    training_pairs, test_pairs = find_published_split(data_directory, paper.test_scene_count)
    for row in rows or paper.rows:
        log.info("%s, %s: %d training and %d test pairs", paper_name, row, len(training_pairs), len(test_pairs))
        recipe = load_recipe(paper.recipe, **paper.rows[row] | overrides)
        weights_path = output_directory / f"{paper_name}-{row}.safetensors"
        train_model(recipe, Sources(pairs=training_pairs), weights_path, device=device, resume=True)
        if distributed.get_rank() == 0:
            stage = DESCRIPTORS[recipe.model].stage
            model_setting: dict[str, Any] = {f"{stage}_model": str(weights_path)}
            pipeline = Pipeline(
                stages=stage,
                gate=False,
                keep_exposure=0,
                device=device,
                backend="torch",
                full_precision=True,
                **model_setting,
            )
            record = score_samples(read_image_pairs(test_pairs), {row: pipeline})[row]
            yield row, {metric: float(record.get_series(metric).mean()) for metric in REFERENCE_METRICS}
