"""From format 1 to format 2, in which the price model was replaced, and bidders gained exchanges and campaigns."""

from typing import Any

from crossbandit.checkpoint import Arrays

# Format 1 could fill its table of segments. Now they share it with pairs, and each has only a few slots to choose from.
_SLOTS_A_SEGMENT = 8


def upgraded(kind: str, settings: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    # Each half is imported alone, because the other would load much that is not needed.
    if kind != "Bidder":
        from crossbandit.migrations.format_1 import learners

        return learners.from_format_1(kind, settings, arrays)

    from crossbandit.migrations.format_1 import accounts, policies

    given = settings["bidder"]
    room = min(_SLOTS_A_SEGMENT * (len(settings["segments"]) - 1), 10**7)
    settings = settings | {"bidder": given | {"max_segments": max(given["max_segments"], room)}}
    hyperparameters, learned = policies.from_format_1(settings, arrays).dump()
    new = {name: settings[name] for name in ("budget", "segment_columns", "lineage")}
    new |= {"bidder": settings["bidder"], "policy": hyperparameters, "campaigns": {}, "exchanges": []}
    new |= {"feature_columns": [], "exchange_column": None}
    return new, accounts.from_format_1(settings, arrays) | {f"policy.{name}": a for name, a in learned.items()}
