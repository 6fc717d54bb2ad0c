"""For the commands that read the stored state."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager

from sqlalchemy import Connection

from monitor.errors import MonitorError
from monitor.settings.load import Settings
from monitor.store.database import NO_STATE, Store
from monitor.store.state import State

log = logging.getLogger(__name__)


@contextmanager
def stored_states(settings: Settings, only: str | None) -> Iterator[tuple[Connection, dict[str, State]]]:
    names = settings.selected(only)
    with closing(Store(settings.state_url)) as store:
        store.require_state()
        with store.reading() as connection:
            states = {name: state for name in names if (state := State.load(connection, name))}
            if not states:
                raise MonitorError(NO_STATE.format(store.name))
            for name in names.keys() - states.keys():
                log.warning("%s has no figures yet: none of its ticks has succeeded.", name)
            yield connection, states
