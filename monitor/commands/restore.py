"""`restore`: fills an empty state, in SQLite or PostgreSQL, from a backup."""

import sys
from argparse import Namespace
from contextlib import closing

from monitor.errors import ConfigError, Damaged, MonitorError
from monitor.settings.load import load
from monitor.store.backup import copy_state, file_store
from monitor.store.database import HELD, Store
from monitor.text import one_line


def execute(arguments: Namespace) -> int:
    settings, path = load(arguments.config), arguments.file
    no_backup = ConfigError(f"{path} is no backup. Name a file that `forecast-monitor backup` wrote.")
    if not path.is_file():
        raise no_backup
    with closing(file_store(path)) as backup, closing(Store(settings.state_url)) as store:
        if not store.take_lock():
            raise MonitorError(f"{HELD.format(store.name)} Stop it first.")
        try:
            if backup.revision() is None:
                raise no_backup
            damages = copy_state(backup, store)
        except Damaged:
            raise Damaged(f"{path} is damaged, or is no backup. Nothing was restored. Try an older one.") from None
        store.upgrade()
    print(f"Restored {store.name}. The next tick reads what has changed since the backup.")
    for damage in damages:
        print(one_line(f"{damage} An older backup may have it whole."), file=sys.stderr)
    return int(bool(damages))
