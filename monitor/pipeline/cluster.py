"""Runs the unit of work on Dask workers. Each reads its own range from the source, and returns sums."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any
from uuid import uuid4

from monitor.errors import ConfigError, MonitorError
from monitor.evaluation.actuals import Actuals
from monitor.evaluation.ledger import Shelf
from monitor.pipeline.work import Context, Outcome, Task, process
from monitor.settings.monitor import Monitor
from monitor.source.connect import open_session
from monitor.source.names import Names
from monitor.source.quantiles import Quantiles
from monitor.source.table import SourceTable

WAIT_SECONDS = 20
FIRST_REACH = 64  # blocks of actuals that go along with a range, before and after it


class OutOfReach(Exception):
    pass


@dataclass
class Excerpt:
    """Part of a shelf, which knows what it lacks."""

    content: dict[tuple[str, int], bytes | None]

    @classmethod
    def of(cls, shelf: Shelf, **wanted: list[int]) -> "Excerpt":
        absent: dict[tuple[str, int], bytes | None] = {(kind, key): None for kind in wanted for key in wanted[kind]}
        return cls(absent | {(kind, key): data for kind in wanted for key, data in shelf.read(kind, wanted[kind])})

    def read(self, kind: str, keys: Iterable[int]) -> Iterator[tuple[int, bytes]]:
        for key in keys:
            if (kind, key) not in self.content:
                raise OutOfReach
            if data := self.content[kind, key]:
                yield key, data


@dataclass(repr=False)  # Dask logs the arguments of a task that fails
class Job:
    monitor: Monitor
    label: str
    spelling: str | None
    quantiles: Quantiles | None
    task: Task
    context: Context


def run(job: Job) -> tuple[Outcome, list[str]] | MonitorError | OutOfReach:
    """On a worker. With the outcome come the names that its numbers stand for."""
    monitor, side = job.monitor, getattr(job.monitor, job.label)
    try:
        with closing(open_session(monitor.url_of(side), monitor.query_timeout.total_seconds())) as session:
            table = SourceTable(session, monitor, side)
            table.spelling, table.quantiles = job.spelling, job.quantiles
            return process(table, job.task, job.context), _numbered(job.label, job.context).names
    except (MonitorError, OutOfReach) as error:
        return error


def on_cluster(
    address: str, table: SourceTable, tasks: Iterable[Task], context: Context
) -> Generator[Outcome, None, None]:
    """In order. A task is run again if it numbered new names differently, or needed actuals from further back."""
    names, reach = _numbered(table.label, context), FIRST_REACH
    waiting: deque[tuple[Task, Any]] = deque()

    def submit(task: Task) -> Any:
        own = Context(Names("series", context.series.names), Names("models", context.models.names))
        own.actuals = context.actuals and _excerpt(context.actuals, task, reach)
        job = Job(table.monitor, table.label, table.spelling, table.quantiles, task, own)
        return client.submit(run, job, key=f"forecast-monitor-{table.label}-{uuid4().hex}")

    def take() -> Outcome:
        nonlocal reach
        task, future = waiting.popleft()
        while True:
            while not _is_done(future):
                client.wait_for_workers(1, timeout=WAIT_SECONDS)
            if isinstance(result := future.result(), MonitorError):
                raise result
            if isinstance(result, OutOfReach):
                reach *= 4
            elif [names.number(name) for name in result[1]] == list(range(len(result[1]))):
                outcome: Outcome = result[0]
                outcome.series = outcome.series[outcome.series < len(context.series.names)]
                return outcome
            future = submit(task)

    with _client(address) as client:
        room = 2 * sum(client.nthreads().values())
        for task in tasks:
            waiting.append((task, submit(task)))
            if len(waiting) > room or not names.names:
                yield take()
        while waiting:
            yield take()


def _is_done(future: Any) -> bool:
    try:
        future.exception(timeout=WAIT_SECONDS)
    except TimeoutError:
        return False
    return True


def _numbered(label: str, context: Context) -> Names:
    """The names whose new numbers end up in the state. A series without actuals has no sums."""
    return context.series if label == "actuals" else context.models


def _excerpt(actuals: Actuals, task: Task, reach: int) -> Actuals:
    first, last = task.extent.blocks[0] - reach, task.extent.blocks[-1] + reach
    blocks = [block for block in actuals.blocks if first <= block <= last]
    ends = [actuals.calendar.first_period(block) // actuals.page_size for block in blocks[:1] + blocks[-1:]]
    pages = [page for page in actuals.totalled if not ends or ends[0] - 1 <= page <= ends[-1]]
    return replace(actuals, shelf=Excerpt.of(actuals.shelf, actuals=blocks, scales=pages))


@contextmanager
def _client(address: str) -> Iterator[Any]:
    try:
        from distributed import Client, KilledWorker
        from distributed.client import FutureCancelledError
    except ImportError:
        raise ConfigError(
            "`scheduler` needs the extra forecast-monitor[dask]. Install it, here and on each worker."
        ) from None
    try:
        client: Any = Client(address, timeout=WAIT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
        with client:
            client.wait_for_workers(1, timeout=WAIT_SECONDS)
            yield client
    except (OSError, ValueError, ImportError, KilledWorker, FutureCancelledError) as error:
        raise MonitorError(
            f"The Dask cluster at {address} did not do the work ({type(error).__name__}). Check `scheduler`, and that "
            "it has workers with this release of forecast-monitor installed."
        ) from None
