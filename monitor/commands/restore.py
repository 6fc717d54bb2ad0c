"""`restore`: fills an empty state, in SQLite or PostgreSQL, from a backup."""

from argparse import Namespace
from contextlib import closing

from monitor.errors import ConfigError, MonitorError
from monitor.settings.load import load
from monitor.store.backup import copy_state, file_store
from monitor.store.database import HELD, Store


def execute(arguments: Namespace) -> int:
    settings = load(arguments.config)
    with closing(file_store(arguments.file)) as backup, closing(Store(settings.state_url)) as store:
        if backup.revision() is None:
            raise ConfigError(f"{arguments.file} is no backup. Name a file that `forecast-monitor backup` wrote.")
        if not store.take_lock():
            raise MonitorError(f"{HELD.format(store.name)} Stop it first.")
        copy_state(backup, store)
        store.upgrade()
    print(f"Restored {store.name}. The next tick reads what has changed since the backup.")
    return 0
