"""Finds damaged blobs, and mends what can be derived or read again."""

import logging
import shlex
from itertools import islice
from typing import Any

from monitor.archive import context
from monitor.errors import Damaged
from monitor.settings.monitor import SIDES
from monitor.store.blobs import DamagedBlob
from monitor.store.state import MonitorState, Source

log = logging.getLogger(__name__)
VERIFIED_BYTES, AT_ONCE = 1_000_000, 64  # on each tick


def verify(state: MonitorState[Any], *, everything: bool, gives_up: bool = False) -> Damaged | None:
    """Checks the next few blobs, or all. Gives the damage to rows that only the archive holds, unless it `gives_up`."""
    progress, size = state.progress, 0
    try:
        _ = state.archive.series if everything else state.archive
    except DamagedBlob as damage:
        if state.monitor.keep != "source":
            raise Damaged(
                f"The archive's {'list of series' if damage.kind == 'series' else 'index'} is damaged, and its rows "
                "cannot be used without it. Restore a backup, or begin anew with "
                f"`forget --monitor {shlex.quote(state.name)}`."
            ) from None
        log.warning("%s: its archive was damaged, and is read from the source again.", state.name)
        state.erase()
    try:
        _ = state.source
    except DamagedBlob:
        log.warning("%s: its record of the source was damaged, and is made again.", state.name)
        state.source = Source()
    try:
        _ = state.scores
    except DamagedBlob:
        _drop_cache(state)

    places = _places(state)
    start = 0 if everything or progress.verify_next >= len(places) else progress.verify_next
    for number, (is_derived, kind, key) in islice(enumerate(places), start, None if everything else start + AT_ONCE):
        progress.verify_next = number
        try:
            if state.has_cache or not is_derived:
                size += len((state.cache_blobs if is_derived else state.archive_blobs).read(kind, [key])[0])
        except DamagedBlob:
            if is_derived:
                _drop_cache(state)
            elif kind in context.KINDS:
                log.warning("%s: its %s were damaged, and are read again.", state.name, kind)
                state.archive.context.drop(kind)
            elif loss := _drop_part(state, kind, key, gives_up=gives_up):
                return loss
        progress.verify_next += 1
        if size > VERIFIED_BYTES and not everything:
            break
    return None


def _places(state: MonitorState[Any]) -> list[tuple[bool, str, int]]:
    """Of all blobs but the indexes: whether it is derived, its kind and its key."""
    archive = state.archive.index
    places = [(False, side, key) for side in SIDES for page in archive.layouts[side].pages for key in page.parts]
    places += [(False, kind, 0) for kind in archive.context.readings]
    if state.has_cache:
        cache = state.scores.cache.index
        places += [(True, name, key) for name, own in cache.layouts.items() for page in own.pages for key in page.parts]
        places += [(True, "totals", page) for page in cache.totalled]
        places += [(True, "checkpoint", block) for block in state.progress.checkpoints]
    return places


def _drop_cache(state: MonitorState[Any]) -> None:
    log.warning("%s: its stored sums were damaged, and are derived from the archive again.", state.name)
    state.drop_cache()


def _drop_part(state: MonitorState[Any], side: str, key: int, *, gives_up: bool) -> Damaged | None:
    stored, calendar = state.archive.sides[side], state.archive.calendar
    if (page := stored.table.page_of(key)) is None:  # it went with another part of its page
        return None
    lost = stored.mend(page, at_any_cost=gives_up)
    what = f"{side} for {calendar.first_day(page.first)} to {calendar.last_day(page.last)}"
    if lost and not gives_up:
        return Damaged(
            f"Some of the archive's {what} are damaged, and {lost:,} of them cannot be read from the source again. "
            "Restore a backup, or give them up with `forget --damaged`."
        )
    log.warning("%s: some of the archive's %s were damaged; what the source has is read again.", state.name, what)
    state.read_again(side, set(page.blocks))
    return None
