"""Whose outcomes a model holds, so that a merge can tell when it would count some twice."""

import secrets
from dataclasses import dataclass, field

_REMEMBERED = 2000


@dataclass(frozen=True)
class Lineage:
    """A life lasts from when a bidder is made, loaded or given a model until the next such time."""

    past: dict[str, int] = field(default_factory=dict)  # lessons from each earlier life, oldest first
    inherited: int = 0  # lessons that this life began with
    life: str = field(default_factory=lambda: secrets.token_hex(8))

    def forked(self, lessons: int) -> "Lineage":
        """The lineage of a copy made now, when the model holds `lessons`."""
        own = {self.life: lessons - self.inherited} if lessons > self.inherited else {}
        return Lineage(self.past | own, lessons)


def joined(base: Lineage, relatives: list[Lineage], lessons: int) -> Lineage | None:
    """The lineage of a merge, or None unless `base` is exactly what the relatives have in common."""
    past = dict(base.past)
    for relative in relatives:
        if any(relative.past.get(life, 0) < count for life, count in base.past.items()):
            return None
        for life, count in relative.past.items():
            if count > base.past.get(life, 0):
                if past.get(life, 0) > base.past.get(life, 0):
                    return None
                past[life] = count
    return Lineage(dict(list(past.items())[-_REMEMBERED:]), lessons)
