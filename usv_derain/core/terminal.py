"""Print text that contains user input, such as file, topic and class names."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Column, Table


def create_console() -> Console:
    return Console(markup=False, highlight=False, emoji=False)


def print_table(console: Console, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*(Column(escape_unprintable(title), overflow="fold") for title in header))
    for row in rows:
        table.add_row(*map(escape_unprintable, row))
    console.print(table)


def escape_unprintable(text: str) -> str:
    """Replace terminal control codes and undecodable bytes with backslash escapes."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
