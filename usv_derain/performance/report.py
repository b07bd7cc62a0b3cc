"""Run the selected benchmark suites and print the result."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from rich.console import Console
from rich.table import Table

from usv_derain.core.frames import Size
from usv_derain.core.settings import Settings
from usv_derain.performance.suites import BenchmarkSuites
from usv_derain.performance.timing import Row

log = logging.getLogger(__name__)


def run_benchmark(
    settings: Settings, suite_names: Sequence[str], sizes: Mapping[str, Size], duration_sec: float
) -> Row:
    """Run the python suite at every size, and the other suites at the first."""
    suites, rows = BenchmarkSuites(settings, duration_sec), []
    for suite in suite_names:
        if suite == "node" and not (find_spec("rclpy") and find_spec("vision_msgs") and "detect" in settings.stages):
            log.warning("the node suite is skipped: it needs rclpy, vision_msgs and the detect stage")
            continue
        for size_name, size in list(sizes.items())[: None if suite == "python" else 1]:
            log.info("timing %s at %s", suite, size_name)
            rows += [{"suite": suite, "size": size_name, **row} for row in getattr(suites, f"time_{suite}")(size)]
    for row in rows:
        if "plain" in row:
            row["speedup"] = row["plain"]["median"] / row["ours"]["median"]
    cpu_names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [os.uname().machine]
    return {
        "machine": f"{cpu_names[0]}, {len(os.sched_getaffinity(0))} cores",
        "backend": suites.models.backend.description,
        "peak_gmac_per_sec": suites.peak_giga_macs,
        "settings": suites.settings.model_dump(),
        "rows": rows,
    }


def print_benchmark(result: Row) -> None:
    table = Table("Suite", "Size", "Case", "Pipeline, ms: median / p99", "Baseline", "Speed-up", "Details")
    for row in result["rows"]:
        pipeline, baseline = (_format_timing(row.get(name, {})) for name in ("ours", "plain"))
        speedup = f"{row['speedup']:.1f}x" if "speedup" in row else ""
        table.add_row(row["suite"], row["size"], row["case"], pipeline, baseline, speedup, _format_details(row))
    console = Console(markup=False, highlight=False)
    console.width = console.width if console.is_terminal else 180
    console.print(f"{result['machine']}; {result['backend']}; measured peak {result['peak_gmac_per_sec']:.0f} GMAC/s")
    console.print(table)


def _format_timing(timing: Row) -> str:
    return " / ".join(f"{timing[key]:.1f}" for key in ("median", "p99") if key in timing)


def _format_details(row: Row) -> str:
    details = [f"{row['gmac']:.1f} GMAC, {row['floor_ms']:.1f} ms at peak"] if "gmac" in row else []
    timings = {name: timing for name, timing in row.items() if isinstance(timing, dict)}
    details += [f"{name} {_format_timing(timing)}" for name, timing in timings.items() if name not in ("ours", "plain")]
    details += [
        f"{name} {key} {value:.0f}"
        for name, timing in timings.items()
        for key, value in timing.items()
        if key.endswith("_mb")
    ]
    return "; ".join(details)
