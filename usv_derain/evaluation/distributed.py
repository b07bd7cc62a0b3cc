"""Run evaluation jobs serially, in a process pool or on a Dask cluster."""

import multiprocessing
import shlex
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from rich.progress import TaskID

from usv_derain import __version__
from usv_derain.core.errors import ConfigurationError, InputError
from usv_derain.core.progress import create_progress_bar
from usv_derain.evaluation.config import Job
from usv_derain.evaluation.methods import RAW, RESTORED
from usv_derain.evaluation.samples import PSEUDO_LABELS
from usv_derain.evaluation.scoring import JobResult, score_job
from usv_derain.evaluation.summary import Summary, summarize_results
from usv_derain.evaluation.verdict import ACCURACY_CAVEAT, format_overall_verdict, format_verdict

CONNECT_TIMEOUT_SEC = 10


@dataclass(frozen=True)
class Evaluation:
    results: list[JobResult]
    # The content of the JSON file. Its "recordings" are in the order of `results`.
    summary: Summary


def evaluate_jobs(
    jobs: Sequence[Job], process_count: int = 1, cluster_address: str | None = None, show_progress: bool = True
) -> Evaluation:
    """Run and summarise `jobs`. A job that fails is listed under "errors", and does not stop the others."""
    results, errors = [], {}
    with (
        _open_executor(process_count, cluster_address, len(jobs)) as executor,
        create_progress_bar(show_progress) as bar,
    ):

        def advance_progress(task_id: TaskID, total: int | None) -> None:
            bar.update(task_id, advance=1, total=total)

        futures = [executor.submit(score_job, job) if executor else None for job in jobs]
        for job, future in zip(jobs, futures, strict=True):
            task_id = bar.add_task(job.condition, total=None)
            try:
                result = future.result() if future else score_job(job, partial(advance_progress, task_id))
            except Exception as error:
                errors[job.name] = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
                bar.remove_task(task_id)
            else:
                results.append(result)
                bar.update(task_id, completed=result.frame_count, total=result.frame_count)
    by_condition: dict[str, list[JobResult]] = {}
    for result in results:
        by_condition.setdefault(result.job.condition, []).append(result)
    recording_summaries = [summarize_results([result]) for result in results]
    for summary, result in zip(recording_summaries, results, strict=True):
        summary["arms"][RESTORED] |= {"contacts": result.contact_scores} if result.contact_scores else {}
    has_several_recordings = len(results) > len(by_condition)
    pooled_summaries = [summarize_results(group) for group in by_condition.values()] if has_several_recordings else []
    for summary in (*recording_summaries, *pooled_summaries):
        summary["verdict"] = format_verdict(summary)
        for name, method in summary["arms"].items():
            method |= {"verdict": format_verdict(summary, name)} if method["baseline"] else {}
    headline_summaries = pooled_summaries or recording_summaries
    compared_names = [name for result in results[:1] for name in result.records if name not in (RAW, RESTORED)]
    scores = {
        "verdict": format_overall_verdict(headline_summaries),
        "verdicts": {name: format_overall_verdict(headline_summaries, name) for name in compared_names},
        "next_step": _format_next_step([result.job for result in results]),
        "caveat": ACCURACY_CAVEAT,
        "version": __version__,
        "settings": jobs[0].settings.model_dump(),
        "seed": jobs[0].config.seed,
        "pooled": pooled_summaries,
        "recordings": recording_summaries,
        "errors": errors,
    }
    return Evaluation(results, scores)


def _format_next_step(jobs: Sequence[Job]) -> str | None:
    """Return the command that starts labelling the recordings that have no ground truth."""
    unlabeled = [
        job for job in jobs if job.labels in (None, PSEUDO_LABELS) and not (job.target or job.config.contact_labels)
    ]
    if not unlabeled or "detect" not in unlabeled[0].settings.stages:
        return None
    config = unlabeled[0].config
    flags = ["--topic", config.topic] if config.topic else []
    flags += ["--fps", f"{config.fps:g}"] if config.fps else []
    names = dict.fromkeys(job.name for job in unlabeled)
    command = shlex.join(["usv-derain", "dataset", *names, "my_dataset", "--frames", "200", *flags])
    return f"To measure accuracy, pick frames and correct their model-labelled boxes. Next step: {command}"


@contextmanager
def _open_executor(process_count: int, cluster_address: str | None, job_count: int) -> Iterator[Executor | None]:
    """Yield None if the jobs run serially in this process."""
    if cluster_address:
        with _connect_to_cluster(cluster_address) as client:
            yield client.get_executor(pure=False)
    elif (worker_count := min(process_count, job_count)) > 1:
        # Spawn, because neither OpenVINO's threads nor a CUDA context survive a fork.
        pool = ProcessPoolExecutor(worker_count, multiprocessing.get_context("spawn"))
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)
    else:
        yield None


def _connect_to_cluster(address: str) -> Any:
    try:
        from dask.distributed import Client
    except ImportError:
        raise ConfigurationError("--cluster needs Dask: pip install 'dask[distributed]'") from None
    try:
        return Client(address, timeout=CONNECT_TIMEOUT_SEC)
    except (OSError, ValueError) as error:
        raise ConfigurationError(f"--cluster {address}: {error}") from None
