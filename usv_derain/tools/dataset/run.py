"""Scan the sources, pick and label the frames, and add them to the data set."""

import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from usv_derain.core.errors import RecordingError
from usv_derain.core.output_files import atomic_write
from usv_derain.core.progress import create_progress_bar
from usv_derain.evaluation.dataset_manifest import ManifestEntry, Split
from usv_derain.tools.dataset.candidate import Candidate, normalize_boxes
from usv_derain.tools.dataset.pool import CandidatePool
from usv_derain.tools.dataset.prelabeling import prelabel_frame
from usv_derain.tools.dataset.scanning import Scanner
from usv_derain.tools.dataset.source import Source
from usv_derain.tools.dataset.splitting import AssignedFrame, TimeSplitter
from usv_derain.tools.dataset.storage import DatasetDirectory

# The pool also holds replacements for the frames that the split or the final check rejects.
POOL_RATIO, POOL_MARGIN = 2, 20


@dataclass(frozen=True)
class DatasetUpdate:
    added: list[ManifestEntry]
    total_count: int
    frame_counts: Counter[str]
    sheet_names: list[str]


def extend_dataset(
    sources: Sequence[Source], output_directory: Path, frame_count: int, show_progress: bool = True
) -> DatasetUpdate:
    """Add up to `frame_count` frames. Nothing is written if the run fails or finds no new frame."""
    dataset = DatasetDirectory(output_directory)
    pipelines = [source.pipeline for source in sources]
    existing = list(dataset.read_signatures())
    pool = CandidatePool(POOL_RATIO * frame_count + POOL_MARGIN, [signature for _, signature in existing])
    with (
        tempfile.TemporaryDirectory(prefix=".partial-", dir=output_directory.resolve().parent) as pool_directory,
        create_progress_bar(show_progress) as bar,
    ):
        counts = [source.recording.selected_count for source in sources]
        task_id = bar.add_task("selecting", total=None if None in counts else sum(filter(None, counts)))
        excluded_frames = {(entry.source_id, entry.frame_index) for entry in dataset.entries}
        scanner = Scanner(pool, Path(pool_directory), excluded_frames, lambda: bar.advance(task_id))
        for source, pipeline in zip(sources, pipelines, strict=True):
            read_count, source.offset_sec = scanner.counts["read"], scanner.end_sec
            pool.set_existing_times([source.find_entry_time(entry) for entry, _ in existing])
            scanner.scan_source(source, pipeline)
            if scanner.counts["read"] == read_count:
                cause = source.recording.frame_range.describe_empty_selection()
                cause = "none can be decoded" if scanner.counts["unreadable"] else cause
                raise RecordingError(f"{source.recording.path}: no frame could be read; {cause}")
        assigned = [
            AssignedFrame(time_sec, signature.gray, entry.split)
            for entry, signature in existing
            for time_sec in {source.find_entry_time(entry) for source in sources}
            if time_sec is not None
        ]
        for name in pipelines[0].models.get_detector().reported_classes if not dataset.entries else ():
            dataset.resolve_class(name)
        label_task_id = bar.add_task("labelling", total=min(frame_count, len(pool)))
        picks = _pick_frames(pool, frame_count, assigned, dataset, lambda: bar.advance(label_task_id))
        picked = sorted(islice(picks, frame_count), key=lambda pick: pick[0].time_sec)
        entries, sheet_names = [entry for _, entry in picked], []
        if not entries and not dataset.entries:
            raise RecordingError(f"the camera is blind in all {scanner.counts['read']} frames, so none was picked")
        if entries:
            with atomic_write(output_directory) as staging_directory:
                for candidate, entry in picked:
                    (staging_directory / entry.image).parent.mkdir(parents=True, exist_ok=True)
                    candidate.image_path.rename(staging_directory / entry.image)
                sheet_names = dataset.write_additions(staging_directory, entries)
    return DatasetUpdate(entries, len(existing) + len(entries), scanner.counts, sheet_names)


def _pick_frames(
    pool: CandidatePool,
    frame_count: int,
    existing: Sequence[AssignedFrame],
    dataset: DatasetDirectory,
    advance_progress: Callable[[], None],
) -> Iterator[tuple[Candidate, ManifestEntry]]:
    """Yield the best frames that fit a split and that a check of the single frame does not find blind."""
    ranked = pool.rank_candidates()
    planned = list(islice(ranked, frame_count))
    splitter = TimeSplitter(sorted(candidate.time_sec for candidate in planned), existing)
    # The smaller split goes first, so that it does not lose its frames to neighbours in the larger one.
    planned.sort(key=lambda candidate: splitter.get_planned_split(candidate.time_sec) != "val")
    for candidate in chain(planned, ranked):
        split = splitter.find_split(candidate.time_sec, candidate.signature.gray)
        if split and (entry := _create_entry(candidate, split, dataset)):
            splitter.add_frame(candidate.time_sec, candidate.signature.gray, split)
            advance_progress()
            yield candidate, entry


def _create_entry(candidate: Candidate, split: Split, dataset: DatasetDirectory) -> ManifestEntry | None:
    source = candidate.source
    image = f"images/{split}/{source.format_image_name(candidate.frame_index, split)}"
    if dataset.has_file(image) or (labels := prelabel_frame(candidate)) is None:
        return None
    return ManifestEntry(
        image=image,
        size=candidate.size,
        split=split,
        source=source.location,
        source_id=source.source_id,
        topic=source.topic,
        frame=os.fsencode(candidate.frame_name).decode(errors="replace"),
        frame_index=candidate.frame_index,
        stamp_ns=candidate.stamp_ns,
        detector=source.settings.detector_model,
        reasons=candidate.list_reasons(),
        rain=round(candidate.weather.rain, 3),
        haze=round(candidate.weather.haze, 3),
        classes=[dataset.resolve_class(label.label) for label in labels],
        boxes=normalize_boxes(labels, candidate.size).round(6).tolist(),
    )
