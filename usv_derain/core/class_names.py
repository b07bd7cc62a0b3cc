"""Recognise vessels and buoys by their class names."""

import re
from collections.abc import Sequence

VESSEL_CLASS_PATTERN = re.compile(
    "ship|boat|vessel|ferry|yacht|kayak|canoe|barge|tanker|carrier|cargo|tug|sail|(?<!air)craft|dinghy|trawler|ski$|gondola",
    re.IGNORECASE,
)
# Also vessels, but they do not cause other classes to be ignored: a fine-grained data set has many unlisted types.
SPECIALIZED_VESSEL_PATTERN = re.compile(
    "catamaran|cruise|freighter|bulker|dredger|frigate|destroyer|corvette|submarine|tender", re.IGNORECASE
)
# Names that stand for all vessels or all buoys, unlike `kayak` or `red buoy`.
GENERIC_NAME_PATTERNS = re.compile("(ship|boat|vessel|watercraft|craft)s?"), re.compile("buoys?")


def find_equivalent_class(name: str, class_names: Sequence[str]) -> str | None:
    """Return the one of `class_names` that is `name` in any letter case or, failing that, a synonym of it."""
    name = name.casefold()
    synonyms = [
        other
        for pattern in GENERIC_NAME_PATTERNS
        for other in class_names
        if pattern.fullmatch(name) and pattern.fullmatch(other.casefold())
    ]
    return next(iter([other for other in class_names if other.casefold() == name] + synonyms), None)


def is_buoy_name(name: str) -> bool:
    """In a name with both terms, the last noun decides: `sailing buoy` is a buoy, and `buoy tender` is a vessel."""
    name = name.casefold()
    return name.endswith(("buoy", "buoys")) or ("buoy" in name and not _has_vessel_term(name))


def is_vessel_name(name: str) -> bool:
    return _has_vessel_term(name) and not is_buoy_name(name)


def _has_vessel_term(name: str) -> bool:
    return bool(VESSEL_CLASS_PATTERN.search(name) or SPECIALIZED_VESSEL_PATTERN.search(name))
