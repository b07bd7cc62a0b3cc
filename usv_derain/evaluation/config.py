"""The options of an evaluation, and its division into jobs."""

from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from usv_derain.core.errors import ConfigurationError
from usv_derain.core.frame_range import ALL_FRAMES, FrameRange
from usv_derain.core.options import CommaSeparated, NameList, Options, read_yaml
from usv_derain.core.settings import Settings
from usv_derain.evaluation.dataset_layout import LABEL_SUFFIXES, YAML_SUFFIXES, get_label_path, resolve_split


class EvaluationConfig(Options):
    topic: str | None = Field(default=None, description="the camera topic of a bag that has several")
    fps: float | None = Field(
        default=None, gt=0, le=1000, description="treat a directory's images as a sequence at this frame rate"
    )
    weather: Annotated[tuple[Literal["rain", "haze", "both"], ...], CommaSeparated] = Field(
        default=(), description="add rain, haze or both (comma-separated list); the clear frames become the targets"
    )
    strength: Annotated[tuple[Annotated[float, Field(ge=0, le=1)], ...], CommaSeparated] = Field(
        default=(0.6,),
        min_length=1,
        description="strength of the added weather, 0 to 1 (default 0.6); a comma-separated list runs a sweep",
    )
    seed: int = Field(default=0, ge=0, lt=2**32, description="random seed of the added weather")
    compare: NameList = Field(
        default=(), description="additional methods: models, parameter files, clahe, or dcp for the dark channel prior"
    )
    label_classes: NameList = Field(
        default=(), description="label classes that count as ships (default: those named like vessels)"
    )
    contact_labels: str | None = Field(
        default=None, description="a Detection3DArray topic of true positions, to score the contacts"
    )
    unlabelled: Literal["auto", "empty", "skip"] = Field(
        default="auto", description="a frame with no labels has no ships (empty) or is not scored (skip)"
    )


@dataclass(frozen=True)
class Job:
    """One recording in one weather condition."""

    path: Path
    name: str
    config: EvaluationConfig
    settings: Settings
    labels: str | None = None
    target: str | None = None
    weather: str | None = None
    strength: float = 0
    frame_range: FrameRange = ALL_FRAMES
    # The settings of each parameter file in `config.compare`.
    file_settings: dict[str, Settings] = field(default_factory=dict)

    def describe_weather(self) -> str | None:
        kind = "rain and haze" if self.weather == "both" else self.weather
        return f"{kind} (strength {self.strength:g})" if kind else None

    @property
    def condition(self) -> str:
        return f"{self.weather} {self.strength:g}" if self.weather else "as recorded"


def make_jobs(
    inputs: list[Path], labels: list[str], targets: list[str], config: EvaluationConfig, settings: Settings
) -> list[Job]:
    if "strength" in config.model_fields_set and not config.weather:
        raise ConfigurationError(f"--strength {','.join(map(str, config.strength))} needs --weather")
    if config.contact_labels and config.weather:
        raise ConfigurationError("--contact-labels scores the bag as it is recorded, so it excludes --weather")
    conditions: list[tuple[str | None, float]] = list(product(config.weather, config.strength)) or [(None, 0.0)]
    label_sources = _expand_sources(labels, len(inputs), "--labels")
    target_sources = _expand_sources(targets, len(inputs), "--target")
    return [
        Job(_resolve_input(path), str(path), config, settings, label_source, target_source, *condition)
        for path, label_source, target_source in zip(inputs, label_sources, target_sources, strict=True)
        for condition in dict.fromkeys(conditions)
    ]


def add_dataset_labels(job: Job) -> Job:
    """Use the labels of an input in the Ultralytics layout, if the job has no other ground truth."""
    if job.labels or job.target or job.weather or "detect" not in job.settings.stages:
        return job
    image_directory = job.path / "images" if (job.path / "images").is_dir() else job.path
    label_directory = get_label_path(image_directory)
    is_labeled = label_directory != image_directory and any(
        path.suffix.lower() in LABEL_SUFFIXES for path in label_directory.rglob("*")
    )
    return replace(job, path=image_directory, labels=str(label_directory)) if is_labeled else job


def _resolve_input(path: Path) -> Path:
    """A data set's YAML file stands for its validation images."""
    if path.suffix.lower() not in YAML_SUFFIXES:
        return path.absolute()
    entries = resolve_split(path, read_yaml(path), "val")
    if len(entries) != 1 or not entries[0].is_dir():
        raise ConfigurationError(f"{path}: `val` must name one directory; pass the image directories as the inputs")
    return entries[0].absolute()


def _expand_sources(values: list[str], input_count: int, flag: str) -> list[str | None]:
    """Return one source per input. Existing paths are made absolute for worker processes; other values are topics."""
    if len(values) not in (0, 1, input_count):
        raise ConfigurationError(
            f"pass {flag} once, or once for each of the {input_count} inputs, not {len(values)} times"
        )
    sources: list[str | None] = [str(Path(value).absolute()) if Path(value).exists() else value for value in values]
    return sources if len(sources) == input_count else (sources or [None]) * input_count
