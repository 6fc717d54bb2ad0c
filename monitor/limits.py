"""The largest input that is accepted. Past these a monitor refuses, rather than run out of memory."""

from monitor.errors import ConfigError

SERIES = 2_000_000
MODELS = 2_000
HORIZONS = 20_000
INTERVALS = 50
NAME_LENGTH = 500
ROWS_PER_BLOCK = 50_000_000
STREAMS = 4_000_000
GAUGES = 1_000_000
ATTRIBUTES = 500  # columns of one table
EVENTS = 100_000
ANSWER_VALUES = 20_000_000  # that are held at once
TABLE_ROWS = 100_000
SHEET_ROWS = 1_048_575  # Excel's own, less the header


def enforce(count: int, limit: int, what: str, fix: str) -> None:
    if count > limit:
        raise ConfigError(f"There are more than {limit:,} {what}, which is the limit. {fix}")
