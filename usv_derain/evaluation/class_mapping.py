"""Map the class names of labels and of detections to the scored classes: ship, buoy, and the user's own."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from usv_derain.core.class_names import VESSEL_CLASS_PATTERN, is_buoy_name, is_vessel_name

SHIP, BUOY = "ship", "buoy"


@dataclass(frozen=True)
class ClassMapping:
    """Depends on names only, so one mapping serves detectors with different class lists. Names are case-folded."""

    # The label classes that count as ships. If it is empty, all do except buoys and `distinct_names`.
    ship_names: frozenset[str] = frozenset()
    label_names: frozenset[str] = frozenset()
    # The classes that a detector has beside its vessels, which therefore are no ships.
    distinct_names: frozenset[str] = frozenset()
    # The label classes that are also scored under their own name.
    own_classes: tuple[str, ...] = ()

    @classmethod
    def from_label_names(
        cls, label_names: Collection[str], ship_names: Collection[str] = (), detectors: Sequence[Collection[str]] = ()
    ) -> "ClassMapping":
        """`ship_names` defaults to the `label_names` that are named like vessels. `detectors` holds class names."""
        vessel_names = list(filter(is_vessel_name, label_names))
        if not ship_names and any(map(VESSEL_CLASS_PATTERN.search, vessel_names)):
            ship_names = vessel_names
        labels, *name_sets = (frozenset(map(str.casefold, names)) for names in (label_names, *detectors))
        distinct_names = frozenset(
            name for names in name_sets if any(map(is_vessel_name, names)) for name in names if not is_vessel_name(name)
        )
        mapping = cls(frozenset(map(str.casefold, ship_names)), labels, distinct_names)

        def has_siblings(name: str) -> bool:
            """Without any, the class's scores would repeat those of ship or buoy."""
            group = mapping.map_label(name)
            members = [map(mapping.map_label, labels), *(map(mapping.map_detection, names) for names in name_sets)]
            return group is None or any(list(groups).count(group) > 1 for groups in members)

        shared_names = labels & frozenset().union(*name_sets) - {SHIP, BUOY}
        return replace(mapping, own_classes=tuple(sorted(filter(has_siblings, shared_names))))

    @property
    def groups(self) -> tuple[str, ...]:
        """The scored classes that partition the labels, so that no object is in two.

        Buoys are scored only if the labels have a buoy class: otherwise the frames may show unlabelled buoys.
        """
        buoy = (BUOY,) * (BUOY in map(self.map_label, self.label_names))
        return SHIP, *buoy, *(name for name in self.own_classes if self.map_label(name) is None)

    @property
    def scored_classes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.groups, *self.own_classes)))

    def map_label(self, name: str) -> str | None:
        """Return ship, buoy, or None for any other label."""
        if name.casefold() in self.ship_names:
            return SHIP
        if is_buoy_name(name):
            return BUOY
        return None if self.ship_names or name.casefold() in self.distinct_names else SHIP

    def map_detection(self, name: str) -> str | None:
        """Return ship, buoy, or None for any other detection."""
        if is_vessel_name(name):
            return SHIP
        if name.casefold() in self.label_names:
            return self.map_label(name)
        if is_buoy_name(name):
            return SHIP if any(map(is_buoy_name, self.ship_names)) else BUOY
        # A user's model can have any name for its vessels.
        return None if name.casefold() in self.distinct_names else SHIP

    def select_labels(self, scored_class: str, names: Sequence[str]) -> NDArray[Any]:
        return np.array([scored_class in (self.map_label(name), self._get_own_class(name)) for name in names], bool)

    def select_detections(self, scored_class: str, names: Sequence[str]) -> NDArray[Any]:
        is_selected = {name: scored_class in (self.map_detection(name), self._get_own_class(name)) for name in {*names}}
        return np.array([is_selected[name] for name in names], bool)

    def _get_own_class(self, name: str) -> str | None:
        return name.casefold() if name.casefold() in self.own_classes else None
