"""Write the manifest's images in the layouts that the data flags of `usv-derain train` read."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml

from usv_derain.core.errors import ConfigurationError, RecordingError
from usv_derain.core.output_files import atomic_write
from usv_derain.recordings.images import write_image
from usv_derain.training.crops import Rng
from usv_derain.training.preparation.fleets import generate_fleets
from usv_derain.training.preparation.manifest import Row, clone_repository, read_blob, read_manifest
from usv_derain.training.preparation.views import extract_rain_triples, extract_ship_views, limit_size

log = logging.getLogger(__name__)

SOURCE_WEIGHTS = {
    "portrait": 1, "equalised": 0.4, "webcam": 1.2, "photo": 1, "pixabay": 1.7, "buoy": 1.5, "coco": 1.2,
    "seaships": 0.6, "fleet": 0.3, "voc": 0.35, "shore": 0.8, "bsds": 0.3,
}  # fmt: skip
DETECTOR_KINDS = SOURCE_WEIGHTS.keys() - {"bsds", "fleet"} | {"bsds-land"}
# Pairs and fog images are sampled uniformly, so copies raise the weight of a small source.
COPY_COUNTS = {"nh-haze": 8, "sea-fog": 4, "rain-video": 5}
File = tuple[str, Any]  # a relative path, and an image or label rows


def prepare_data(manifest_path: Path, clones: Path, remote: str, output_directory: Path, fleet_count: int) -> None:
    if output_directory.exists():
        raise ConfigurationError(f"--output: {output_directory} already exists")
    rows, rng = read_manifest(manifest_path), np.random.default_rng(0)
    for repository in dict.fromkeys(row["repository"] for row in rows):
        log.info("reading %s", repository)
        clone_repository(repository, clones, remote)
    with atomic_write(output_directory) as directory:
        directory.mkdir()
        for index, row in enumerate(rows):
            stem = f"{row['kind'].split('-')[0]}_{index:05}"
            for name, content in _convert_row(rng, row, stem, clones / row["repository"]):
                _write_file(directory / name, content)
        for index, (scene, labels) in enumerate(generate_fleets(directory / "ships", fleet_count)):
            _write_file(directory / f"ships/images/fleet_{index:05}.jpg", scene)
            _write_file(directory / f"ships/labels/fleet_{index:05}.txt", labels)
        dataset = {"train": "ships/images", "names": ["ship", "buoy"], "source_weights": SOURCE_WEIGHTS}
        (directory / "ships.yaml").write_text(yaml.safe_dump(dataset))
    log.info("wrote %s from %d manifest rows", output_directory, len(rows))


def _convert_row(rng: Rng, row: Row, stem: str, clone_directory: Path) -> Iterator[File]:
    def decode_image(column: str) -> Any:
        image = cv2.imdecode(np.frombuffer(read_blob(clone_directory, row[column]), np.uint8), cv2.IMREAD_COLOR)
        if image is None:
            raise RecordingError(f"{clone_directory}: blob {row[column]} is not an image")
        return image

    kind = row["kind"]
    copy_stems = [f"{stem}-{index}" for index in range(COPY_COUNTS.get(kind, 1))]
    if kind == "rain-video":
        for index, triple in enumerate(extract_rain_triples(read_blob(clone_directory, row["blob"]))):
            for role, frame in zip(("input", "previous", "target"), triple, strict=True):
                yield from ((f"rain-pairs/{role}/{name}-{index}.png", frame) for name in copy_stems)
            yield f"streaks/{stem}-{index}.png", cv2.convertScaleAbs(cv2.subtract(triple[0], triple[2]), alpha=2)
        return
    image = decode_image("blob")
    if kind == "rain800":  # published as one image, with the target on the left
        width = image.shape[1] // 2
        yield f"rain-pairs/target/{stem}.jpg", image[:, :width]
        yield f"rain-pairs/input/{stem}.jpg", image[:, -width:]
    elif kind == "streaks":
        yield f"streaks/{stem}.jpg", image[..., 1]
    elif row["target_blob"]:
        for role, original in (("input", image), ("target", decode_image("target_blob"))):
            resized = cv2.resize(original, (640, 480), interpolation=cv2.INTER_AREA)
            yield from ((f"haze-pairs/{role}/{name}.jpg", resized) for name in copy_stems)
    elif kind.endswith("-fog"):
        yield from ((f"fog/{name}.jpg", limit_size(image, 512)) for name in copy_stems)
    elif kind in ("bsds", "sky", "landscape", "shore-unlabeled"):
        yield f"clear/{stem}.jpg", limit_size(image, 720)
    elif kind in DETECTOR_KINDS:
        labels = np.array(row["boxes"].replace(";", " ").split(), float).reshape(-1, 5)
        for index, (view, view_labels) in enumerate(extract_ship_views(rng, kind, image, labels)):
            yield f"ships/images/{stem}_{index}.jpg", view
            yield f"ships/labels/{stem}_{index}.txt", view_labels
            if kind != "equalised":
                yield f"clear/{stem}_{index}.jpg", view
    else:
        raise RecordingError(f"manifest: unknown kind {kind!r} for blob {row['blob']}")


def _write_file(path: Path, content: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".txt":
        np.savetxt(path, content, "%d %.4f %.4f %.4f %.4f")
    else:
        write_image(path, content)
