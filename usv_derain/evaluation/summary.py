"""Aggregate per-frame metrics into the summaries of the JSON output."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from usv_derain.evaluation.class_mapping import SHIP
from usv_derain.evaluation.detection_metrics import Array, Matches, MatchRows, compute_gain_interval
from usv_derain.evaluation.error_gallery import sort_examples
from usv_derain.evaluation.methods import RAW, RESTORED
from usv_derain.evaluation.scoring import LATENCY_PREFIX, JobResult, MethodRecord
from usv_derain.evaluation.track_metrics import summarize_tracks

# JSON-serialisable. The keys are a public interface: "arms" maps each method's name to its metrics.
Summary = dict[str, Any]
REFERENCE_METRICS = ("psnr_rgb", "ssim_rgb", "psnr_y", "ssim_y")
# Frames this close in time are assumed to be correlated.
CORRELATION_TIME_SEC = 3
# The autocorrelation at or below which frames count as independent.
MAX_AUTOCORRELATION = 0.2
# A bootstrap interval from fewer independent blocks is meaningless.
MIN_BLOCK_COUNT = 3


def summarize_results(results: Sequence[JobResult]) -> Summary:
    """Summarise one recording in one weather condition, or several recordings pooled."""
    first, is_pooled = results[0], len(results) > 1
    frame_count = sum(result.frame_count for result in results)
    matches = {name: _pool_matches(results, name) for name in first.records}
    # Ships, unless only another class has labels.
    headline_class = next((name for name, each in matches[RAW].items() if len(each.ground_truth)), SHIP)
    confidences = sorted({result.job.settings.confidence for result in results})
    pooled_notes = []
    if len(confidences) > 1:
        pooled_notes.append(f"Each recording is scored at its own confidence: {', '.join(map(str, confidences))}.")
    summary: Summary = {
        "recording": f"all {len(results)} recordings" if is_pooled else first.job.name,
        "topic": None if is_pooled else first.topic,
        "condition": first.job.condition,
        "synthetic_weather": first.job.describe_weather(),
        "frames": frame_count,
        "model_labelled_frames": sum(result.model_labeled_count for result in results),
        "skipped_frames": sum(result.skipped_count for result in results),
        "confidence": confidences[0] if len(confidences) == 1 else None,
        "headline_class": headline_class if matches[RAW] else None,
        "notes": pooled_notes if is_pooled else first.notes,
        "arms": {name: _summarize_method(results, name, matches[name], headline_class) for name in first.records},
    }
    for name, baseline_name in first.baselines.items():
        summary["arms"][name]["baseline"] = baseline_name
        baseline, candidate = (matches.get(each or "", {}).get(headline_class) for each in (baseline_name, name))
        if baseline_name and baseline and candidate and len(baseline.ground_truth):
            block_length = max(estimate_block_length(result, baseline_name, name) for result in results)
            has_enough_blocks = frame_count >= MIN_BLOCK_COUNT * block_length
            bounds = (
                compute_gain_interval(baseline, candidate, frame_count, block_length) if has_enough_blocks else None
            )
            gain = {"ap50": candidate.ap50 - baseline.ap50, "interval": bounds, "block_frames": block_length}
            summary["arms"][name]["gain"] = gain
            summary |= {"gain": gain} if name == RESTORED else {}
    return summary


def estimate_block_length(result: JobResult, baseline_name: str, method_name: str) -> int:
    """Return the bootstrap block length in frames: `CORRELATION_TIME_SEC`, or longer if the gain drifts slowly."""
    gains = result.records[method_name].get_series("net_score") - result.records[baseline_name].get_series("net_score")
    centered_gains = np.nan_to_num(gains - np.nanmean(gains)) if np.isfinite(gains).any() else np.zeros(1)
    power_spectrum = np.abs(np.fft.rfft(centered_gains, 2 * len(centered_gains))) ** 2
    autocovariance = np.fft.irfft(power_spectrum)[: len(centered_gains)]
    decorrelation_lag = int(np.argmax(autocovariance <= MAX_AUTOCORRELATION * autocovariance[0]))
    length_from_time = math.ceil(CORRELATION_TIME_SEC * result.fps) if result.fps else 1
    length_from_lag = 2 * decorrelation_lag - 1
    max_length = result.frame_count // MIN_BLOCK_COUNT
    return max(min(max(length_from_time, length_from_lag), max_length), 1)


def estimate_dropped_fraction(latencies_ms: Array, fps: float) -> float:
    """Return the fraction of frames that a node that always takes the newest frame would drop at `fps`."""
    frame_count = len(latencies_ms)
    finish_time = 0.0  # in frame intervals, so frame `index` arrives at time `index`
    processed_count = index = 0
    while index < frame_count:
        finish_time = max(finish_time, index) + latencies_ms[index] * fps / 1e3
        processed_count += 1
        newest_index = min(int(finish_time), frame_count - 1)
        index = max(index + 1, newest_index)
    return 1 - processed_count / frame_count


def _pool_matches(results: Sequence[JobResult], method_name: str) -> dict[str, Matches]:
    """Concatenate the matches of `results` by class, with the frames numbered consecutively across recordings."""
    parts: dict[str, list[MatchRows]] = {}
    frame_offset = 0
    for result in results:
        for class_name, frame_matches in result.records[method_name].matches.items():
            matches = Matches.concatenate(frame_matches)
            matches.detections["frame"] += frame_offset
            matches.ground_truth["frame"] += frame_offset
            parts.setdefault(class_name, []).append((matches.detections, matches.ground_truth))
        frame_offset += result.frame_count
    return {class_name: Matches.concatenate(rows) for class_name, rows in parts.items()}


def _summarize_method(
    results: Sequence[JobResult], method_name: str, matches: Mapping[str, Matches], headline_class: str
) -> Summary:
    def collect_values(metric: str) -> Array:
        parts = [record.get_series(metric) for record in records]
        values = np.concatenate(parts)
        return values[~np.isnan(values)]

    records = [result.records[method_name] for result in results]
    summary: Summary = {}
    if matches:
        classes = {}
        for class_name, class_matches in matches.items():
            # A pooled recording whose labels lack a class does not count towards that class's frames.
            labeled_count = sum(len(record.matches.get(class_name, ())) for record in records)
            classes[class_name] = _summarize_matches(class_matches, labeled_count)
        summary |= classes[headline_class]
        summary |= {"ships": classes[SHIP]["labels"], "classes": classes, "label_classes": _summarize_labels(records)}
        summary |= _summarize_errors(records[0]) if len(records) == 1 else {}
    if tracks := summarize_tracks([record.tracks for record in records]):
        summary["tracks"] = tracks
    for metric in (*REFERENCE_METRICS, "entropy", "contrast"):
        if len(values := collect_values(metric)):
            summary[metric] = _compute_mean(values)
    if len(detection_counts := collect_values("detection_count")):
        total_count = detection_counts.sum()
        summary["detections_per_frame"] = _compute_mean(detection_counts)
        summary["mean_confidence"] = float(collect_values("score_sum").sum() / total_count) if total_count else None
    summary["restored_share"] = _compute_mean(collect_values("restored"))
    summary["blind_share"] = _compute_mean(collect_values("blind"))

    # Flicker and dropped frames are defined only for recordings with a frame rate.
    sequences = [(result.records[method_name].series, result.fps) for result in results if result.fps]
    if sequences:
        brightness_changes = [np.abs(np.diff(series["brightness"])) for series, _ in sequences]
        summary["flicker"] = _compute_mean(np.concatenate(brightness_changes))
    summary["latency_ms"] = {}
    for metric in dict.fromkeys(name for result in results for name in result.records[method_name].series):
        if metric.startswith(LATENCY_PREFIX):
            p50, p99 = np.quantile(collect_values(metric), (0.5, 0.99)).tolist()
            summary["latency_ms"][metric.removeprefix(LATENCY_PREFIX)] = {"p50": p50, "p99": p99}
    if sequences:
        stride = results[0].job.frame_range.stride  # a live node gets every frame
        latencies = [(np.array(series[LATENCY_PREFIX + "total"]), fps * stride) for series, fps in sequences]
        fractions = [estimate_dropped_fraction(latencies_ms, fps) for latencies_ms, fps in latencies]
        frame_counts = [len(latencies_ms) for latencies_ms, _ in latencies]
        summary["dropped_share"] = float(np.average(fractions, weights=frame_counts))
    return summary


def _summarize_matches(matches: Matches, labeled_count: int) -> Summary:
    summary: Summary = {"labelled_frames": labeled_count, "labels": len(matches.ground_truth)}
    if len(matches.ground_truth):
        summary |= {
            "ap50": matches.ap50,
            "ap50_95": matches.ap50_95,
            "precision_curve": matches.compute_precisions().round(4).tolist(),
            "recall": matches.compute_recall_by_size(),
            "recommended_confidence": matches.recommend_threshold(),
        }
    false_count = matches.count_false_positives()
    return summary | {"false_alarms": false_count, "false_alarms_per_frame": false_count / labeled_count}


def _summarize_labels(records: Sequence[MethodRecord]) -> Summary:
    label_counts = sum((record.label_counts for record in records), Counter[str]())
    return {
        name: {"labels": count, "recall": sum(record.detected_counts[name] for record in records) / count}
        for name, count in sorted(label_counts.items())
    }


def _summarize_errors(record: MethodRecord) -> Summary:
    return {
        key: [{"frame": each.frame_name, "class": each.class_name, "box": each.box} for each in sort_examples(examples)]
        for key, examples in (
            ("worst_misses", record.errors.misses),
            ("worst_false_alarms", record.errors.false_alarms),
        )
    }


def _compute_mean(values: Array) -> float | None:
    return float(values.mean()) if len(values) else None
