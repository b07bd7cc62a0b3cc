"""The progress bar, on standard error."""

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress


def create_progress_bar(enabled: bool = True) -> Progress:
    return Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True),
        refresh_per_second=2,
        disable=not enabled,
    )
