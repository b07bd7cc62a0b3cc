"""The data set on disk. Frames are only ever added: no image and no label file is replaced."""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from usv_derain.core.class_names import find_equivalent_class
from usv_derain.core.errors import ConfigurationError
from usv_derain.core.options import read_yaml
from usv_derain.core.output_checks import OUTPUT_MARKER, has_content
from usv_derain.evaluation.dataset_layout import get_label_path
from usv_derain.evaluation.dataset_manifest import MANIFEST_NAME, ManifestEntry, read_manifest, write_manifest
from usv_derain.evaluation.label_files import read_yolo
from usv_derain.evaluation.yolo_names import read_names_file
from usv_derain.messages.encodings import read_image
from usv_derain.recordings.images import write_image
from usv_derain.tools.dataset import label_studio
from usv_derain.tools.dataset.contact_sheet import FRAMES_PER_SHEET, render_contact_sheet
from usv_derain.tools.dataset.signature import Signature, compute_signature

CONFIG_NAME = "data.yaml"
CONFIG_HEADER = f"# The labels start as model-labelled; {MANIFEST_NAME} has them as they were written.\n"


class DatasetDirectory:
    def __init__(self, path: Path) -> None:
        self.path, is_existing = path, (path / MANIFEST_NAME).is_file()
        if has_content(path) and not is_existing:
            raise ConfigurationError(
                f"{path}: exists, and has no {MANIFEST_NAME} from `dataset`; choose a new directory"
            )
        self.entries = read_manifest(path) if is_existing else []
        if self.entries and not (path / CONFIG_NAME).is_file():
            raise ConfigurationError(f"{path / CONFIG_NAME}: is missing, so the labels' class ids are unknown")
        self._config: dict[str, Any] = read_yaml(path / CONFIG_NAME) if self.entries else {}
        self._names_by_id = read_names_file(path / CONFIG_NAME) if self.entries else {}
        self._stored_names = dict(self._names_by_id)

    def read_signatures(self) -> Iterator[tuple[ManifestEntry, Signature]]:
        """Describe the frames that the user has not deleted, with their current labels."""
        for entry in self.entries:
            if (image_path := self.path / entry.image).is_file():
                label_path = get_label_path(image_path).with_suffix(".txt")
                boxes = read_yolo(label_path)[:, :4] if label_path.is_file() else np.zeros((0, 4))
                possible_boxes = np.vstack([boxes, np.reshape(entry.boxes, (-1, 4))])
                yield entry, compute_signature(read_image(image_path), boxes, possible_boxes)

    def resolve_class(self, name: str) -> str:
        """Return the data set's name for a detector's class, and add the class if the data set lacks it."""
        if equivalent := find_equivalent_class(name, list(self._names_by_id.values())):
            return equivalent
        self._names_by_id[max(self._names_by_id, default=-1) + 1] = name
        return name

    def has_file(self, image: str) -> bool:
        return (self.path / image).exists() or get_label_path(self.path / image).with_suffix(".txt").exists()

    def write_additions(self, staging_directory: Path, entries: Sequence[ManifestEntry]) -> list[str]:
        """Write the files for `entries`, whose images are in `staging_directory`. Return the contact sheets' names."""
        class_ids = {name: class_id for class_id, name in self._names_by_id.items()}
        for entry in entries:
            lines = [
                f"{class_ids[name]} {(x1 + x2) / 2:.6f} {(y1 + y2) / 2:.6f} {x2 - x1:.6f} {y2 - y1:.6f}\n"
                for name, (x1, y1, x2, y2) in zip(entry.classes, entry.boxes, strict=True)
            ]
            label_path = get_label_path(staging_directory / entry.image).with_suffix(".txt")
            label_path.parent.mkdir(parents=True, exist_ok=True)
            label_path.write_text("".join(lines))
        splits = {split: f"images/{split}" for split in sorted({entry.split for entry in entries})}
        if splits.keys() - self._config.keys() or self._names_by_id != self._stored_names:
            config = splits | self._config | {"names": self._names_by_id}
            config |= {"nc": len(self._names_by_id)} if "nc" in config else {}
            text = CONFIG_HEADER + yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
            (staging_directory / CONFIG_NAME).write_text(text, "utf-8")
        write_manifest(staging_directory, [*self.entries, *entries])
        (staging_directory / OUTPUT_MARKER).touch()
        (staging_directory / "label_studio").mkdir()
        tasks_name = next(self._generate_free_names("label_studio/tasks_{:02}.json"))
        label_studio.write_tasks(staging_directory / tasks_name, self.path.resolve().name, entries)
        label_studio.write_interface(staging_directory / tasks_name.replace(".json", ".xml"), list(class_ids))
        free_names = self._generate_free_names("contact_sheet_{:02}.jpg")
        sheet_starts = {next(free_names): start for start in range(0, len(entries), FRAMES_PER_SHEET)}
        for name, start in sheet_starts.items():
            sheet = render_contact_sheet(staging_directory, entries[start : start + FRAMES_PER_SHEET])
            write_image(staging_directory / name, sheet)
        return list(sheet_starts)

    def _generate_free_names(self, template: str) -> Iterator[str]:
        return (name for name in map(template.format, count(1)) if not (self.path / name).exists())
