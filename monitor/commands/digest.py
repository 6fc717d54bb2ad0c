"""`digest`: prints this week's, or sends it now."""

from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from monitor.errors import ConfigError
from monitor.notify.digest.compose import compose
from monitor.notify.digest.render import as_html, as_text
from monitor.notify.dispatcher import senders
from monitor.pipeline.runner import real_time
from monitor.settings.load import Settings, load
from monitor.store.database import Store
from monitor.store.faults import Faults
from monitor.store.stored import stored_states
from monitor.text import one_line


def execute(arguments: Namespace) -> int:
    settings = load(arguments.config)
    if arguments.send:
        return _send(settings, arguments.monitor)
    with stored_states(settings, arguments.monitor) as (connection, _, faults):
        document = compose(settings, connection, settings.selected(arguments.monitor), real_time(), faults=faults)
    print(as_html(document) if arguments.format == "html" else as_text(document))
    return int(bool(faults))


def _send(settings: Settings, only: str | None) -> int:
    """Beside the outbox: this one is extra, and whoever asked for it sees the answers."""
    with closing(Store(settings.state_url)) as store, ThreadPoolExecutor(8) as pool:
        wanted = {
            sender: sender.notify.sends("digest") and any(map(sender.notify.covers, settings.selected(only)))
            for sender in senders(settings, store, real_time)
        }
        if not any(wanted.values()):
            raise ConfigError("No channel takes this digest. Add one under `notify`, with `send: [digest]`.")
        store.require_state()
        faults = Faults()
        errors = {
            own: pool.submit(own.channel.send, own.digest(only=only, faults=faults)) for own in wanted if wanted[own]
        }
        for sender in wanted:
            error = errors[sender].result() if sender in errors else None
            answer = f"failed. {error}" if error else "delivered." if sender in errors else "takes no digest."
            print(one_line(f"{sender.name}: {answer}"), flush=True)
    return int(bool(faults) or any(error.result() for error in errors.values()))
