"""The manifest of training images, which are blobs in git repositories."""

import csv
import lzma
import re
import subprocess
from pathlib import Path

from usv_derain.core.errors import RecordingError
from usv_derain.core.output_files import atomic_write

MANIFEST_PATH = Path(__file__).with_name("manifest.tsv.xz")
COLUMN_PATTERNS = {
    "kind": r"[\w-]+",
    "repository": r"\w[\w.-]*/\w[\w.-]*",
    "blob": r"[0-9a-f]{40}",
    "target_blob": r"([0-9a-f]{40})?",
    "boxes": r"([01]( -?\d+(\.\d+)?){4}(;|$))*",
}
Row = dict[str, str]


def read_manifest(path: Path) -> list[Row]:
    try:
        text = (lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()).decode()
    except (lzma.LZMAError, UnicodeDecodeError) as error:
        raise RecordingError(f"{path}: not a readable manifest ({error})") from None
    rows = list(csv.DictReader(text.splitlines(), delimiter="\t", restval=""))
    for line_number, row in enumerate(rows, 2):
        for column, pattern in COLUMN_PATTERNS.items():
            if column not in row or not re.fullmatch(pattern, row[column]):
                raise RecordingError(f"{path}:{line_number}: invalid {column} {row.get(column)!r}")
    return rows


def clone_repository(repository: str, clones_directory: Path, remote: str) -> None:
    """Clone `remote`/`repository` to `clones_directory`/`repository`, unless that exists."""
    if not (clones_directory / repository).exists():
        with atomic_write(clones_directory / repository) as temp_path:
            _run_git(repository, "clone", "--bare", "--", f"{remote}/{repository}", str(temp_path))


def read_blob(clone_directory: Path, blob: str) -> bytes:
    git_directory = clone_directory / ".git" if (clone_directory / ".git").exists() else clone_directory
    return _run_git(f"{clone_directory}, blob {blob}", f"--git-dir={git_directory}", "cat-file", "blob", blob)


def _run_git(subject: str, *arguments: str) -> bytes:
    result = subprocess.run(["git", *arguments], capture_output=True, check=False)
    if result.returncode:
        raise RecordingError(f"{subject}: git failed ({result.stderr.decode(errors='replace').strip()})")
    return result.stdout
