"""Read a labelling tool's export, which may lack the images, the split and the YAML file."""

import re
import zipfile
from collections.abc import Sequence
from pathlib import Path, PurePath, PureWindowsPath

from usv_derain.core.errors import RecordingError
from usv_derain.evaluation.dataset_manifest import find_image_id
from usv_derain.evaluation.label_directory import LabelLoader, read_label_files
from usv_derain.evaluation.yolo_names import read_yolo_names
from usv_derain.recordings.images import IMAGE_SUFFIXES, list_files, normalize_name

# The image lists of CVAT's YOLO formats, one per subset.
SUBSET_PATTERN = re.compile(
    r"(obj_)?(train(ing)?|default|test|(?P<validation>val(id(ation)?)?))(_data)?", re.IGNORECASE
)
MAX_COMPRESSION_RATIO = 200


def extract_archive(path: Path, directory: Path) -> Path:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(each.file_size for each in archive.infolist()) > MAX_COMPRESSION_RATIO * path.stat().st_size:
                raise RecordingError(f"{path}: expands to over {MAX_COMPRESSION_RATIO} times its size; unzip it first")
            archive.extractall(directory, [name for name in archive.namelist() if not name.startswith("__MACOSX/")])
    except (zipfile.BadZipFile, RuntimeError, EOFError) as error:
        raise RecordingError(f"{path}: not a readable zip file ({error})") from None
    return directory


def read_export(root: Path, image_directory: Path | None) -> tuple[list[str], dict[Path, LabelLoader | None]]:
    """Return the class names, and the labels of each image in the export; None is an image with no objects."""
    names_by_id: dict[int, str] = {}

    def resolve_yolo_names(_: Sequence[Path]) -> dict[int, str]:
        if (names := read_yolo_names(root)) is None:
            raise RecordingError(f"{root}: has no data.yaml, classes.txt or obj.names that names the classes")
        names_by_id.update(sorted(names.names_by_id.items()))
        return names_by_id

    label_files = read_label_files(root, resolve_yolo_names)
    loaders: dict[str, LabelLoader | None] = {}
    for name, loader in label_files.loaders.items():
        if SUBSET_PATTERN.fullmatch(PurePath(name).stem) and name.lower().endswith(".txt"):
            lines = (root / name).read_text("utf-8-sig", "replace").splitlines()
            listed_names = (line.strip() for line in lines if line.strip().lower().endswith(IMAGE_SUFFIXES))
            loaders = dict.fromkeys(map(_get_image_key, listed_names)) | loaders
        elif loaders.get(key := _get_image_key(name)):
            raise RecordingError(f"{root}: {name} and another label file are for images of the same name")
        else:
            loaders[key] = loader
    images: dict[str, Path] = {}
    for path in list_files(image_directory or root):
        if images.setdefault(_get_image_key(path.name), path) != path:
            raise RecordingError(f"{path}: another image has the same name, so its labels are ambiguous")
    if missing_keys := loaders.keys() - images.keys():
        raise RecordingError(
            f"{image_directory or root}: has no image for {len(missing_keys)} of the {len(loaders)} labelled frames, "
            f"such as {min(missing_keys)}. Export the images too, or pass their directory as --images"
        )
    # An image that the export does not mention has not been labelled yet, unless it is part of the export.
    keys = [key for key in images if key in loaders or image_directory is None]
    return list(names_by_id.values()) or sorted(label_files.classes), {images[key]: loaders.get(key) for key in keys}


def is_validation_image(path: Path) -> bool:
    """The split in the name of an image from `usv-derain dataset` takes precedence over its directory."""
    if image_id := find_image_id(path):
        return image_id["split"] == "val"
    return any((match := SUBSET_PATTERN.fullmatch(part)) and match["validation"] for part in path.parts[-3:-1])


def _get_image_key(name: str) -> str:
    path = PureWindowsPath(name)
    return image_id[0] if (image_id := find_image_id(path.name)) else normalize_name(path.stem)
