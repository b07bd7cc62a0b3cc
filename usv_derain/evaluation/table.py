"""The table of metrics, for the terminal and the HTML report."""

from collections.abc import Iterator, Sequence
from typing import Any

from usv_derain.core.terminal import create_console, escape_unprintable, print_table
from usv_derain.evaluation.methods import RAW
from usv_derain.evaluation.summary import Summary

TIMED_STAGES = ("total", "look", "gate", "derain", "dehaze", "detect", "render")
# Title (`{}` is the class name), dotted key path in a class's metrics, format string.
CLASS_ROWS = (
    ("Labels", "labels", "{}"),
    ("AP50", "ap50", "{:.3f}"),
    ("AP50-95", "ap50_95", "{:.3f}"),
    ("Recall", "recall.all", "{:.2f}"),
    ("Recall, small {}s", "recall.small", "{:.2f}"),
    ("Recall, medium {}s", "recall.medium", "{:.2f}"),
    ("Recall, large {}s", "recall.large", "{:.2f}"),
    ("False positives per frame", "false_alarms_per_frame", "{:.2f}"),
    ("Recommended confidence", "recommended_confidence", "{:.2f}"),
)
# The same, with key paths in a method's metrics.
ROWS = (
    ("Objects followed", "tracks.objects", "{}"),
    ("Objects never detected", "tracks.never_detected", "{}"),
    ("Dropouts", "tracks.dropouts", "{}"),
    ("Longest dropout (s)", "tracks.longest_dropout_sec", "{:.2f}"),
    ("Id switches", "tracks.id_switches", "{}"),
    ("Time to first detection, p50 (s)", "tracks.first_detection_p50_sec", "{:.2f}"),
    ("Time to first detection, max (s)", "tracks.first_detection_max_sec", "{:.2f}"),
    ("Tracks", "tracks.track_count", "{}"),
    ("Gaps in tracks", "tracks.track_gaps", "{}"),
    ("Ships that are contacts", "contacts.found_share", "{:.1%}"),
    ("Other contacts per frame", "contacts.unmatched_per_frame", "{:.2f}"),
    ("Bearing error p90 (degrees)", "contacts.bearing_error_p90_deg", "{:.2f}"),
    ("Contacts with a range", "contacts.range_known_share", "{:.1%}"),
    ("Range error p90", "contacts.range_error_p90", "{:.1%}"),
    ("Ships inside the 95% ellipse", "contacts.inside_ellipse_share", "{:.1%}"),
    ("Contact id switches", "contacts.id_switches", "{}"),
    ("PSNR, RGB (dB)", "psnr_rgb", "{:.2f}"),
    ("SSIM, RGB", "ssim_rgb", "{:.4f}"),
    ("PSNR, Y (dB)", "psnr_y", "{:.2f}"),
    ("SSIM, Y", "ssim_y", "{:.4f}"),
    ("Entropy (bits)", "entropy", "{:.2f}"),
    ("Contrast", "contrast", "{:.1f}"),
    ("Detections per frame", "detections_per_frame", "{:.2f}"),
    ("Mean confidence", "mean_confidence", "{:.2f}"),
    ("Flicker (grey levels)", "flicker", "{:.2f}"),
    ("Frames restored", "restored_share", "{:.0%}"),
    ("Frames blind", "blind_share", "{:.0%}"),
    *(
        (f"{stage.capitalize()} p50 / p99 (ms)", f"latency_ms.{stage}", "{0[p50]:.1f} / {0[p99]:.1f}")
        for stage in TIMED_STAGES
    ),
    ("Dropped if live", "dropped_share", "{:.0%}"),
)


def get_class_names(summary: Summary) -> list[str]:
    """Return the scored classes, which are the same for all methods."""
    return list(summary["arms"][RAW].get("classes", ()))


def format_rows(summary: Summary) -> Iterator[list[str]]:
    """Yield a title and one cell per method, for each metric that any method has."""
    class_names = get_class_names(summary)
    rows = [
        (_format_class_title(title, class_name, len(class_names)), ("classes", class_name, *keys.split(".")), template)
        for class_name in class_names
        for title, keys, template in CLASS_ROWS
    ]
    label_classes = summary["arms"][RAW].get("label_classes", {})
    if len(label_classes) > sum(bool(each["labels"]) for each in summary["arms"][RAW].get("classes", {}).values()):
        rows += [
            (f"Recall of {metrics['labels']} labelled {name}", ("label_classes", name, "recall"), "{:.2f}")
            for name, metrics in label_classes.items()
        ]
    rows += [(title, tuple(keys.split(".")), template) for title, keys, template in ROWS]
    for title, key_path, template in rows:
        values = [_get_nested_value(metrics, key_path) for metrics in summary["arms"].values()]
        if any(value is not None for value in values):
            yield [title, *("-" if value is None else template.format(value) for value in values)]


def format_heading(summary: Summary) -> str:
    parts = summary["recording"], summary["topic"], summary["condition"], f"{summary['frames']} frames"
    return ", ".join(filter(None, parts))


def print_summary(scores: Summary) -> None:
    console = create_console()
    summaries = (*scores["recordings"], *scores["pooled"])
    for summary in summaries:
        console.print(f"\n{escape_unprintable(format_heading(summary))}", style="bold", soft_wrap=True)
        print_table(console, ["", *summary["arms"]], format_rows(summary))
        # The verdicts of a single summary are the overall verdicts, which are printed last.
        for line in (*summary["notes"], *(list_verdicts(summary) if len(summaries) > 1 else ())):
            console.print(escape_unprintable(line), soft_wrap=True)
    console.print(f"{scores['caveat']}\n", soft_wrap=True)
    for line in filter(None, (scores["verdict"], *scores["verdicts"].values(), scores["next_step"])):
        console.print(escape_unprintable(line), style="bold", soft_wrap=True)


def list_verdicts(summary: Summary) -> list[str]:
    return [method["verdict"] for method in summary["arms"].values() if method["baseline"]]


def _format_class_title(title: str, class_name: str, class_count: int) -> str:
    return title.format(class_name) if "{}" in title or class_count == 1 else f"{title}, {class_name}s"


def _get_nested_value(value: Any, key_path: Sequence[str]) -> Any:
    for key in key_path:
        value = value.get(key) if value else None
    return value
