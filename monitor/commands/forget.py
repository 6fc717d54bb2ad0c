"""`forget`: removes rows from the archive. It works beside the daemon."""

import sys
from argparse import Namespace
from contextlib import closing

from monitor.errors import ConfigError, MonitorError
from monitor.pipeline import forget
from monitor.pipeline.forget import Removed, Selection
from monitor.pipeline.runner import real_time
from monitor.settings.load import Settings, load
from monitor.store.database import Store
from monitor.store.state import load_state, next_state
from monitor.text import one_line
from monitor.words import counted, joined


def execute(arguments: Namespace) -> int:
    settings = load(arguments.config)
    named = map(tuple, (arguments.model, arguments.series, arguments.origin))
    selection = Selection(*named, arguments.first, arguments.last, arguments.gone, arguments.damaged)  # type: ignore[call-arg, arg-type]
    if selection == Selection() and not arguments.monitor:
        raise ConfigError("Say what to forget: --monitor, --model, --series, --origin, --from, --to or --gone.")
    if selection.damaged and selection != Selection(damaged=True):
        raise ConfigError("--damaged takes no other selection but --monitor.")
    if selection.first and selection.last and selection.first > selection.last:
        raise ConfigError("--from is after --to. Swap them.")
    monitors, is_any, status = settings.selected(arguments.monitor), False, 0
    with closing(Store(settings.state_url)) as store:
        store.require_state()
        if selection.models or selection.series:
            with store.reading() as connection:
                states = [load_state(connection, *own) for own in monitors.items()]
                forget.check_names([state.archive for state in states if state], selection)
        store.join()
        for name in monitors:
            try:
                is_any |= _forget(store, settings, name, selection, arguments.yes)
            except MonitorError as error:
                print(one_line(f"{name}: {error}"), file=sys.stderr)
                status = 1
    if is_any:
        print(
            "What the source still holds is read again on the next tick."
            if arguments.yes
            else "Nothing was removed. Add --yes to do it."
        )
    return status


def _forget(store: Store, settings: Settings, name: str, selection: Selection, acts: bool) -> bool:
    """Whether any row matches."""
    with next_state(store, name, settings.monitors[name]) as state:
        removed = forget.remove(state, selection, now := real_time())
        is_some = removed is None or any(own.rows for own in removed.values())
        if is_some and acts:
            forget.save(state, settings, now)
    print(one_line(f"{name}: {_account(removed, acts) if is_some else 'nothing matches.'}"))
    return is_some


def _account(removed: dict[str, Removed] | None, is_done: bool) -> str:
    verb = "removed" if is_done else "would remove"
    if removed is None:
        return f"{verb} its whole archive, which is too damaged to count."
    rows = joined([counted(own.rows, side.removesuffix("s")) for side, own in removed.items()])
    lost = sum(own.only_here for own in removed.values())
    return f"{verb} {rows}" + (f"; the source no longer has {lost:,} of them as they were." if lost else ".")
