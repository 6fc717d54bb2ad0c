"""`export`: writes each monitor's archive as Parquet files."""

from argparse import Namespace

from monitor.archive.export import export
from monitor.errors import MonitorError
from monitor.settings.load import load
from monitor.store.stored import stored_states
from monitor.text import one_line
from monitor.words import counted


def execute(arguments: Namespace) -> int:
    with stored_states(load(arguments.config), arguments.monitor) as (connection, states, faults):
        for name, state in states.items():
            with faults.guard(connection, name):
                folder = arguments.folder / _folder_name(name)
                try:
                    written = export(state.archive, state.scores.cache.index.reach, folder)
                except OSError as error:
                    raise MonitorError(f"Cannot write in {folder}: {error}. Check the path and the disk.") from None
                print(*(one_line(f"{path}: {counted(rows, 'row')}") for path, rows in written.items()), sep="\n")
    return int(bool(faults))


def _folder_name(name: str) -> str:
    """A monitor's name is text, not a path."""
    unsafe = '%/\\:*?"<>|' + "." * (not name.strip("."))
    return "".join(f"%{ord(letter):02X}" if letter in unsafe or letter < " " else letter for letter in name)
