"""The SVG charts of the HTML report."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from usv_derain.evaluation.detection_metrics import RECALL_THRESHOLDS
from usv_derain.evaluation.scoring import JobResult
from usv_derain.evaluation.summary import Summary

METRIC_TITLES = {
    "net_score": "True minus false positive scores",
    "psnr_rgb": "PSNR (dB)",
    "score_sum": "Sum of detection scores",
    "contrast": "Contrast",
}
MAX_TIMELINE_POINTS = 400
STYLE: Any = {"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "usv_derain", "font.size": 11}


def plot_precision_recall(summary: Summary, class_name: str) -> bytes | None:
    curves = {
        name: (RECALL_THRESHOLDS, metrics["classes"][class_name]["precision_curve"])
        for name, metrics in summary["arms"].items()
        if "precision_curve" in metrics["classes"][class_name]
    }
    return _plot_curves(curves, f"Recall ({class_name})", "Precision at IoU 0.5", ylim=(0, 1.03)) if curves else None


def plot_timeline(result: JobResult) -> bytes:
    """Plot the primary metric per frame. In a long recording, each point is the mean of consecutive frames."""
    curves = {}
    for name, record in result.records.items():
        values = record.get_series(result.primary_metric)
        indices = np.flatnonzero(~np.isnan(values))
        bins = np.array_split(indices, min(MAX_TIMELINE_POINTS, len(indices))) if len(indices) else []
        times = [bin_indices.mean() / (result.fps or 1) for bin_indices in bins]
        curves[name] = times, [values[bin_indices].mean() for bin_indices in bins]
    return _plot_curves(curves, "Seconds" if result.fps else "Image index", METRIC_TITLES[result.primary_metric])


def _plot_curves(curves: Mapping[str, tuple[Any, Sequence[float]]], x_label: str, y_label: str, **limits: Any) -> bytes:
    with matplotlib.rc_context(STYLE):
        figure = Figure((5.2, 3.4), layout="constrained")
        axes = figure.subplots(subplot_kw={"xlabel": x_label, "ylabel": y_label, **limits})
        lines = [axes.plot(x, y, marker="." if len(y) < 20 else "")[0] for x, y in curves.values()]
        axes.legend(lines, list(curves))
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        file = io.BytesIO()
        figure.savefig(file, format="svg", metadata={"Date": None})
    return file.getvalue()
