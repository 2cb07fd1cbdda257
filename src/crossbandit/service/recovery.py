"""Opening a state folder: the newest snapshot that loads, with the journal played over it, and then the options."""

import logging
import secrets
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from time import time
from typing import Any

import filelock

from crossbandit import checkpoint, files
from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.live.settings import CHANGEABLE
from crossbandit.errors import InputError
from crossbandit.service import journal as journals
from crossbandit.service import last_commit, playback, snapshots
from crossbandit.service.events import Adopted, Budgeted, Event, Started
from crossbandit.service.journal import Gap, Journal, Reader
from crossbandit.service.snapshots import Snapshot
from crossbandit.service.store import Store

_CPM = 1000.0
_OF_A_RUN = ("price_per", "expire_after", "silence", "billing", "holdout", "max_pending")  # not taken from a model
_SECRET_BYTES = 32
_GAPS_NAMED = 5
_log = logging.getLogger(__name__)


@contextmanager
def opened(
    folder: Path, settings: dict[str, Any], model: Path | None, keep: int, *, salvage: bool = False
) -> Iterator[Store]:
    """Lock `folder`, and recover or create its bidder.

    `settings` are those of `Bidder` that the user gave, and `keep` is how many bytes of events the journal holds. If
    acknowledged work has been lost, this raises InputError and changes nothing, unless `salvage` accepts the loss.
    """
    folder = folder.resolve()  # snapshots are told apart by their paths
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(folder / "server.lock", timeout=0, mode=0o600))
        except filelock.Timeout:
            raise InputError(f"another server is using {folder}") from None
        with closing(Reader(folder)) as reader:
            is_new = not (reader.snapshots or reader.setup or reader.faults)
            bidder, origin, losses = (_blank(settings, model), None, []) if is_new else _recover(reader, settings)
        if losses and not salvage:
            raise InputError(
                f"{folder} is damaged: {'; '.join(losses)}. Nothing has been changed. Put back a copy of the folder, "
                "or run again with --salvage to go on from all that can be read"
            )
        events = _options(bidder, settings, reader, is_new)
        if model and is_new:
            events.append(_copy_in(model, folder))
        elif model:
            _log.info("Carrying on from %s; --model is used only for a new state folder.", folder)
        for event in events:
            playback.repeat(event, bidder, folder)
        end = reader.end
        if losses:
            origin = _set_aside(reader, bidder)
            end = origin.position
            _log.warning("Salvaged %s: %s.", folder, "; ".join(losses))
        try:
            journal = Journal(folder, reader.secret or secrets.token_bytes(_SECRET_BYTES), end)
            stack.callback(journal.close)
            store = Store(journal, bidder, keep, settings.get("budget", reader.budget_option), origin)
            store.begin(events)
        except sqlite3.Error as error:
            raise InputError(f"cannot write {reader.path}: {error}") from None
        yield store


def _blank(settings: dict[str, Any], path: Path | None) -> Bidder:
    """A bidder with no budget that has learned nothing, but that could adopt the model at `path`."""
    given = {name: value for name, value in settings.items() if name != "budget"}
    if path is not None:
        model = checkpoint.load_as(Bidder, path)
        inherited = {name: value for name, value in model.settings.items() if name not in _OF_A_RUN}
        given = {"tick": model.tick} | inherited | given
    given.setdefault("price_per", 1.0 if given.get("auction") == "procurement" else _CPM)
    return Bidder(**given)


def _copy_in(model: Path, folder: Path) -> Adopted:
    path = snapshots.new_path(folder, 0, snapshots.MODEL)
    with files.replacing(path) as scratch:
        shutil.copyfile(model, scratch)
    return Adopted(time(), path.name)


def _recover(reader: Reader, settings: dict[str, Any]) -> tuple[Bidder, Snapshot | None, list[str]]:
    """The bidder, the snapshot that it came from, and a description of each loss."""
    losses = list(reader.faults)
    for origin in [*reader.snapshots, None]:
        try:
            if origin:
                bidder = checkpoint.load_as(Bidder, origin.path)
                break
        except (InputError, OSError) as error:
            _log.warning("Passing over a snapshot: %s.", error)
    else:
        bidder = _blank(reader.setup.settings if reader.setup else settings, None)
        if not isinstance(next(reader.events(0), None), Started):
            losses.append("no snapshot can be read, and the journal does not go back to the start")
    # Ids start afresh afterwards: a power cut may have lost the record of some that were given out.
    fresh, refused, first_refusal = bidder.id_base, 0, ""
    gaps: list[list[Any]] = []  # the size of each, and the times of the events around it
    last = None
    bidder.configure(**reader.legacy.rules_at(start := origin.position if origin else 0))
    for event in reader.events(start):
        if isinstance(event, Gap):
            gaps.append([event.size, last, None])
            continue
        last = event.now
        if gaps and gaps[-1][2] is None:
            gaps[-1][2] = last
        if causes := playback.refusals(event, bidder, reader.folder):
            refused, first_refusal = refused + len(causes), first_refusal or causes[0]
    bidder.id_base = fresh
    mark = reader.last_commit
    for size, after, before in gaps[:_GAPS_NAMED]:
        span = f"from {_clock(after) if after else 'the start'} to {_clock(before or (mark.time if mark else time()))}"
        losses.append(f"{size:,} bytes of acknowledged bids and outcomes are missing or altered, {span}")
    if len(gaps) > _GAPS_NAMED:
        losses.append(f"so are {len(gaps) - _GAPS_NAMED:,} later stretches")
    if refused:
        losses.append(f"{refused:,} events cannot be applied (the first: {first_refusal})")
    spend = f"the acknowledged spend was {mark.spend:.10g}, and {bidder.stats().spend:.10g} is left" if mark else ""
    if losses and mark:
        losses.append(spend)
    elif mark and reader.power_cut:
        _log.warning(
            "The machine stopped before the last commits, to %s, reached the disk: %s.", _clock(mark.time), spend
        )
    elif not mark and reader.format and reader.legacy.has_last_commit:
        _log.warning("The file %r is missing or damaged, so the journal's end cannot be checked.", last_commit.NAME)
    return bidder, origin, losses


def _clock(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"


def _options(bidder: Bidder, settings: dict[str, Any], reader: Reader, is_new: bool) -> list[Event]:
    """The events that bring a bidder into line with the command line."""
    saved = bidder.settings | {"tick": bidder.tick}
    settings = reader.legacy.options(settings)
    changes = {name: value for name, value in settings.items() if name != "budget" and value != saved[name]}
    for name in changes.keys() - CHANGEABLE:
        raise InputError(
            f"{reader.folder} was started with --{name.replace('_', '-')} {saved[name]}, which cannot change: "
            "leave the option out, or use a new state folder"
        )
    events: list[Event] = [Started(time(), {name: saved[name] for name in CHANGEABLE} if is_new else changes)]
    # The same command must be safe to run again after a crash, even if the budget has since been replaced over HTTP.
    if (budget := settings.get("budget")) and budget != reader.budget_option:
        events.append(Budgeted(time(), budget.amount, budget.seconds, budget.repeat, budget.start))
    return events


def _set_aside(reader: Reader, bidder: Bidder) -> Snapshot:
    """Move a damaged folder's files into one of their own, and leave a snapshot of what was recovered."""
    folder = reader.folder
    old = [path for pattern in ("*.snapshot", "*.model", f"{journals.NAME}*") for path in folder.glob(pattern)]
    snapshot = Snapshot(reader.end + 1, snapshots.new_path(folder, reader.end + 1, snapshots.SNAPSHOT))
    bidder.save(snapshot.path)
    aside = Path(tempfile.mkdtemp(prefix="damaged-", dir=folder))
    if reader.last_commit:
        shutil.copy(folder / last_commit.NAME, aside)
    for path in old:
        path.rename(aside / path.name)
    _log.warning("The damaged files are now in %s, which export can read.", aside)
    return snapshot
