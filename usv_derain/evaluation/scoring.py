"""The scoring loop: run every method on every sample, and record the per-frame metrics."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from usv_derain.core.errors import FrameError
from usv_derain.evaluation.config import Job
from usv_derain.evaluation.contact_metrics import score_contacts
from usv_derain.evaluation.detection_metrics import Array, MatchRows
from usv_derain.evaluation.error_gallery import ErrorGallery
from usv_derain.evaluation.frame_matching import FrameMatches, match_frame
from usv_derain.evaluation.gallery import Example, Gallery, render_annotated_jpeg
from usv_derain.evaluation.image_metrics import compute_no_reference_metrics, compute_reference_metrics
from usv_derain.evaluation.label_files import FrameLabels
from usv_derain.evaluation.methods import RAW, RESTORED, MethodFunction, build_methods, list_reported_classes
from usv_derain.evaluation.samples import Sample, SampleReader
from usv_derain.evaluation.track_metrics import TrackRecord
from usv_derain.pipeline.pipeline import Pipeline
from usv_derain.pipeline.result import Result

LATENCY_PREFIX = "ms_"
Metrics = dict[str, float]
# Receives a sample, and the result and the metrics of each method by name.
SampleCallback = Callable[[Sample, dict[str, Result], dict[str, Metrics]], None]


@dataclass
class MethodRecord:
    """The per-frame metrics of one method. NaN marks a frame that lacks the metric."""

    frame_count: int = 0
    series: dict[str, Any] = field(default_factory=lambda: defaultdict(partial(array, "d")))
    # By scored class, one item per frame in which that class is scored.
    matches: dict[str, list[MatchRows]] = field(default_factory=dict)
    # The class names of the reported detections that belong to no scored class.
    unscored_names: set[str] = field(default_factory=set)
    # By the labels' own class names, which can be finer than the scored classes.
    label_counts: Counter[str] = field(default_factory=Counter)
    detected_counts: Counter[str] = field(default_factory=Counter)
    tracks: TrackRecord = field(default_factory=TrackRecord)
    errors: ErrorGallery = field(default_factory=ErrorGallery)

    def add_matches(self, sample: Sample, labels: FrameLabels, result: Result, matches: FrameMatches) -> None:
        for scored_class, rows in matches.rows.items():
            self.matches.setdefault(scored_class, []).append(rows)
        self.unscored_names |= matches.unscored_names
        for index, detection in matches.label_matches.items():
            self.label_counts[labels.classes[index]] += 1
            self.detected_counts[labels.classes[index]] += bool(detection)
            if labels.ids and sample.stamp_sec is not None:
                track_id = detection.track_id if detection else None
                self.tracks.add_label(labels.ids[index], sample.stamp_sec, bool(detection), track_id)
        self.errors.add_frame(sample.name, result, labels, matches)

    def add_frame(self, metrics: Metrics) -> None:
        for name, value in metrics.items():
            missing_count = self.frame_count - len(self.series[name])
            self.series[name].extend([math.nan] * missing_count + [value])
        self.frame_count += 1

    def get_series(self, metric: str) -> Array:
        """Return one value of `metric` per frame."""
        values = np.array(self.series.get(metric, ()))
        return np.append(values, np.full(self.frame_count - len(values), np.nan))


@dataclass(frozen=True)
class JobResult:
    job: Job
    topic: str | None
    fps: float | None  # of the scored frames
    frame_count: int
    skipped_count: int
    records: dict[str, MethodRecord]
    baselines: dict[str, str | None]
    model_labeled_count: int
    gallery: Gallery
    # The per-frame metric that ranks the gallery and is plotted on the timeline.
    primary_metric: str
    notes: list[str]
    contact_scores: dict[str, float] | None = None


def score_samples(
    samples: Iterable[Sample],
    methods: Mapping[str, MethodFunction],
    on_sample: SampleCallback | None = None,
) -> dict[str, MethodRecord]:
    """Return a record per method. The results' detections are the operating point; AP also uses their candidates."""
    records = {name: MethodRecord() for name in methods}
    for sample in samples:
        results = {name: method(sample.bgr, sample.stamp_sec) for name, method in methods.items()}
        metrics = {}
        for name, result in results.items():
            if result.failures:
                raise FrameError(f"frame {sample.name}, method {name}: {result.failures}")
            metrics[name] = _record_result(records[name], result, sample)
        if on_sample:
            on_sample(sample, results, metrics)
    return records


def score_job(job: Job, on_frame: Callable[[int | None], None] = lambda _: None) -> JobResult:
    """Score one recording. `on_frame` is called after each frame with the total frame count, if it is known."""
    methods = build_methods(job.settings, job.config.compare, job.file_settings)
    reader = SampleReader(job, [list_reported_classes(method.pipeline) for method in methods.values()])
    recording = reader.recording
    gallery, primary_metric = Gallery(), _select_primary_metric(job)

    def update_gallery(sample: Sample, results: dict[str, Result], metrics: dict[str, Metrics]) -> None:
        gain = metrics[RESTORED].get(primary_metric, 0) - metrics[RAW].get(primary_metric, 0)

        def render_example() -> Example:
            jpegs = [render_annotated_jpeg(results[name], sample.ground_truth) for name in (RAW, RESTORED)]
            return Example(sample.name, gain, *jpegs)

        gallery.add_candidate(gain, render_example)

    contact_scores = None
    if job.config.contact_labels:
        pipeline = Pipeline(job.settings, models=methods[RESTORED].pipeline.models, allow_fallback=False)
        contact_scores = score_contacts(recording, job.config.contact_labels, pipeline)
    with closing(reader.read_samples(methods[RAW], partial(on_frame, recording.selected_count))) as samples:
        records = score_samples(samples, methods, update_gallery)
    return JobResult(
        job=job,
        topic=getattr(recording, "topic", None),
        fps=recording.selected_fps,
        frame_count=reader.sample_count,
        skipped_count=reader.skipped_count,
        records=records,
        baselines={name: method.baseline for name, method in methods.items()},
        model_labeled_count=reader.model_labeled_count,
        gallery=gallery,
        primary_metric=primary_metric,
        notes=[*reader.notes, *_format_unscored_notes(records)],
        contact_scores=contact_scores,
    )


def _record_result(record: MethodRecord, result: Result, sample: Sample) -> Metrics:
    """Compute the metrics of `result`, append them to `record` and return them."""
    metrics = compute_no_reference_metrics(result.image)
    metrics |= {LATENCY_PREFIX + stage: elapsed_ms for stage, elapsed_ms in result.timings_ms.items()}
    metrics[LATENCY_PREFIX + "total"] = sum(result.timings_ms.values())
    metrics |= {"restored": bool(result.applied), "blind": bool(result.blind)}
    if sample.target is not None:
        metrics |= compute_reference_metrics(result.image, sample.target)
    if result.searched:
        metrics |= {"detection_count": len(result.detections), "score_sum": sum(d.score for d in result.detections)}
        record.tracks.add_track_ids(record.frame_count, [detection.track_id for detection in result.detections])
        if labels := sample.ground_truth:
            matches = match_frame(record.frame_count, result, labels, sample.class_mapping)
            record.add_matches(sample, labels, result, matches)
            metrics["net_score"] = matches.net_score
    record.add_frame(metrics)
    return metrics


def _format_unscored_notes(records: Mapping[str, MethodRecord]) -> list[str]:
    names = sorted({name for record in records.values() for name in record.unscored_names})
    return [f"Detection classes not scored, as the labels lack or ignore them: {', '.join(names)}."] if names else []


def _select_primary_metric(job: Job) -> str:
    if job.labels:
        return "net_score"
    if job.target or job.weather:
        return "psnr_rgb"
    return "score_sum" if "detect" in job.settings.stages else "contrast"
