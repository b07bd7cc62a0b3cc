"""Label Studio's import format: tasks with predictions, and the labelling interface."""

import json
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

from usv_derain.evaluation.dataset_manifest import ManifestEntry


def write_tasks(path: Path, dataset_name: str, entries: Sequence[ManifestEntry]) -> None:
    """The image URLs assume that Label Studio's document root is the data set's parent directory."""
    tasks = []
    for entry in entries:
        results = [
            {
                "type": "rectanglelabels",
                "from_name": "label",
                "to_name": "image",
                "value": {"rectanglelabels": [name], "rotation": 0}
                | {"x": 100 * x1, "y": 100 * y1, "width": 100 * (x2 - x1), "height": 100 * (y2 - y1)},
                "original_height": entry.size[0],
                "original_width": entry.size[1],
            }
            for name, (x1, y1, x2, y2) in zip(entry.classes, entry.boxes, strict=True)
        ]
        url = "/data/local-files/?d=" + quote(f"{dataset_name}/{entry.image}", errors="surrogateescape")
        tasks.append({"data": {"image": url}, "predictions": [{"model_version": entry.labels, "result": results}]})
    path.write_text(json.dumps(tasks))


def write_interface(path: Path, class_names: Sequence[str]) -> None:
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Image", name="image", value="$image", zoom="true")
    labels = ElementTree.SubElement(view, "RectangleLabels", name="label", toName="image")
    for name in class_names:
        ElementTree.SubElement(labels, "Label", value=name)
    ElementTree.indent(view)
    ElementTree.ElementTree(view).write(path, "utf-8")
