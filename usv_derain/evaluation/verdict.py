"""The verdict on each method of a summary, and the `--fail-below` check."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, get_args

from usv_derain.core.errors import ConfigurationError
from usv_derain.evaluation.methods import RESTORED, is_deployable
from usv_derain.evaluation.summary import REFERENCE_METRICS, Summary

ACCURACY_CAVEAT = "Entropy, contrast, detection counts, confidence and flicker are not accuracy metrics."
THRESHOLD_METRICS = ("ap50", "ap50_95", "gain", "recall", *REFERENCE_METRICS)
# Smaller changes count as no clear difference.
MIN_PSNR_CHANGE_DB = 0.1
MIN_F2_CHANGE = 0.05
MIN_RECALL_CHANGE = 0.005
Effect = Literal["helps", "hurts", "unclear"]
RESTORATION_PHRASES = {"helps": "helps", "hurts": "hurts", "unclear": "makes no clear difference to"}
COMPARISON_PHRASES = {"helps": "is better than", "hurts": "is worse than", "unclear": "is not clearly different from"}


def classify_effect(summary: Summary, name: str = RESTORED) -> Effect:
    """Compare a method with its baseline by the AP50 gain's interval or, without one, by the change in PSNR."""
    baseline, method = _get_pair(summary, name)
    low = high = 0.0
    if "gain" in method:
        low, high = method["gain"]["interval"] or (0, 0)
        # AP50 ignores the threshold, which other settings or a badly calibrated detector can make useless.
        change = _compute_f2(method) - _compute_f2(baseline)
        margin = max(MIN_F2_CHANGE, method["labels"] ** -0.5)
        if name != RESTORED and (change < -margin or low <= 0 <= high):
            low, high = change - margin, change + margin
    elif "psnr_rgb" in baseline:
        change_db = method["psnr_rgb"] - baseline["psnr_rgb"]
        low, high = change_db - MIN_PSNR_CHANGE_DB, change_db + MIN_PSNR_CHANGE_DB
    return "helps" if low > 0 else "hurts" if high < 0 else "unclear"


def format_verdict(summary: Summary, name: str = RESTORED) -> str:
    (baseline, method), effect = _get_pair(summary, name), classify_effect(summary, name)
    claim = f"{name} {COMPARISON_PHRASES[effect]} {_format_baseline(method)} at"
    claim = f"Restoration {RESTORATION_PHRASES[effect]}" if name == RESTORED else claim
    weather = f" in synthetic {summary['synthetic_weather']}" if summary["synthetic_weather"] else ""
    if "gain" in method:
        gain, bounds = method["gain"]["ap50"], method["gain"]["interval"]
        interval = "95% interval {:+.3f} to {:+.3f}".format(*bounds) if bounds else "too few frames for an interval"
        change = f"AP50 goes from {baseline['ap50']:.3f} to {method['ap50']:.3f} ({gain:+.3f}, {interval})"
        verdict = f"{claim} {summary['headline_class']} detection{weather}: {change}."
        return " ".join([verdict, *_format_detection_details(summary, baseline, method)])
    reason = "the labels contain no ships" if "ships" in baseline else "there are no labels"
    reason = "one of the two does not detect" if ("ships" in baseline) != ("ships" in method) else reason
    if "psnr_rgb" in baseline:
        change = f"PSNR goes from {baseline['psnr_rgb']:.2f} to {method['psnr_rgb']:.2f} dB"
        verdict = f"{claim} image quality{weather}: {change}; detection is not scored, as {reason}."
    else:
        verdict = (
            f"The effect of {'restoration' if name == RESTORED else name} cannot be measured, as {reason} and no clean "
            f"targets: it restored {method['restored_share']:.0%} of the frames, and its values are not accuracy "
            "metrics."
        )
    return " ".join([verdict, *_format_false_alarm_rises(baseline, method)])


def format_overall_verdict(summaries: Sequence[Summary], name: str = RESTORED) -> str:
    """`summaries` has one item per weather condition."""
    if len(summaries) <= 1:
        return format_verdict(summaries[0], name) if summaries else "No recording could be evaluated."
    effects = [classify_effect(summary, name) for summary in summaries]
    better, worse, unclear = map(effects.count, get_args(Effect))
    if name == RESTORED:
        counts = f"restoration helps in {better}, hurts in {worse} and makes no clear difference in {unclear}"
    else:
        baseline = _format_baseline(summaries[0]["arms"][name])
        counts = (
            f"{name} is better than {baseline} in {better}, worse in {worse} and not clearly different in {unclear}"
        )
    rise_count = sum(any(_format_false_alarm_rises(*_get_pair(summary, name))) for summary in summaries)
    rises = f" False alarms rose in {rise_count}." if rise_count else ""
    return f"Of {len(effects)} synthetic weather conditions, {counts}.{rises}"


def parse_threshold(text: str) -> tuple[str, float]:
    """Parse `0.8` or `gain=0` to (metric, threshold). The metric is empty for a bare number."""
    metric, _, number = text.rpartition("=")
    try:
        threshold = float(number)
    except ValueError:
        threshold = math.nan
    if metric not in ("", *THRESHOLD_METRICS) or math.isnan(threshold):
        raise ConfigurationError(
            f"--fail-below {text}: expected a number, or NAME=NUMBER with one of {', '.join(THRESHOLD_METRICS)}"
        )
    return metric, threshold


def check_threshold(summary: Summary, metric: str, threshold: float) -> Iterator[str]:
    """Yield a message for each method below `threshold`. The default `metric` is AP50, or PSNR without labels."""
    restored = summary["arms"][RESTORED]
    metric = metric or ("psnr_rgb" if "psnr_rgb" in restored and "ships" not in restored else "ap50")
    for name, method in summary["arms"].items():
        if not is_deployable(name, method["baseline"]):
            continue
        values = method | {"gain": method.get("gain", {}).get("ap50"), "recall": method.get("recall", {}).get("all")}
        if values.get(metric) is None:
            raise ConfigurationError(
                f"--fail-below: {summary['recording']} has no {metric} for {name}; pass --labels, --target or --weather"
            )
        if values[metric] < threshold:
            subject = f"{summary['recording']} ({summary['condition']}), {name}"
            yield f"{subject}: {metric} is {values[metric]:.3f}, below {threshold:g}"


def _compute_f2(method: Summary) -> float:
    """Return the F2 score of the reported detections of the headline class."""
    label_count, recall = method["labels"], method["recall"]["all"]
    return float(5 * recall * label_count / ((4 + recall) * label_count + method["false_alarms"]))


def _get_pair(summary: Summary, name: str) -> tuple[Summary, Summary]:
    method = summary["arms"][name]
    return summary["arms"][method["baseline"]], method


def _format_baseline(method: Summary) -> str:
    return "the current settings" if method["baseline"] == RESTORED else "the current detector alone"


def _format_detection_details(summary: Summary, baseline: Summary, method: Summary) -> Iterator[str]:
    before, after = baseline["recall"]["all"], method["recall"]["all"]
    if abs(after - before) >= MIN_RECALL_CHANGE:
        yield f"Recall {'rose' if after > before else 'fell'} from {before:.1%} to {after:.1%}."
    for class_name, metrics in baseline["classes"].items():
        if class_name != summary["headline_class"] and "ap50" in metrics:
            after = method["classes"][class_name]["ap50"]
            yield f"For {class_name}s, AP50 goes from {metrics['ap50']:.3f} to {after:.3f}."
    yield from _format_false_alarm_rises(baseline, method)
    if summary["model_labelled_frames"]:
        yield f"The labels of {summary['model_labelled_frames']} frames are model-labelled and uncorrected."


def _format_false_alarm_rises(baseline: Summary, method: Summary) -> Iterator[str]:
    for class_name in baseline.get("classes", ()) if "classes" in method else ():
        before, after = (each["classes"][class_name]["false_alarms"] for each in (baseline, method))
        if after > before:
            subject = "False alarms" if len(baseline["classes"]) == 1 else f"False alarms of {class_name}s"
            frame_count = method["classes"][class_name]["labelled_frames"]
            yield f"{subject} rose from {before} to {after} in {frame_count} frames."
