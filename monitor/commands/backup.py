"""`backup`: copies the state into a new SQLite file. It is safe beside the daemon."""

import sys
from argparse import Namespace
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from monitor.errors import ConfigError
from monitor.settings.load import load
from monitor.store.backup import copy_state, file_store
from monitor.store.database import Store
from monitor.text import one_line


def execute(arguments: Namespace) -> int:
    settings, path = load(arguments.config), arguments.file
    if path.exists():
        raise ConfigError(f"{path} exists, and was left as it is. Name a new file.")
    if not path.parent.is_dir():
        raise ConfigError(f"There is no folder {path.parent}. Create it, or name another.")
    # Under another name until it is whole, so that half a backup never passes for one.
    with (
        closing(Store(settings.state_url)) as store,
        TemporaryDirectory(prefix=".unfinished-", dir=path.parent) as scratch,
    ):
        with closing(file_store(copy := Path(scratch, "state"))) as target:
            target.take_lock()
            damages = copy_state(store, target)
        copy.replace(path)
    print(f"Wrote {path}: {path.stat().st_size / 1e6:,.1f} MB. `forecast-monitor restore` reads it.")
    for damage in damages:
        print(one_line(f"{damage} It was copied as it is, so keep your older backups."), file=sys.stderr)
    return int(bool(damages))
