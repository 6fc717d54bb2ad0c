"""Explains why rows do not meet."""

from collections.abc import Iterator

from monitor.errors import ConfigError, MonitorError, suggestion
from monitor.pipeline.refresh import Refresh
from monitor.source.rows import REASONS
from monitor.store.state import SIDES


def date_range(refresh: Refresh, side: str) -> str:
    blocks, calendar = refresh.state.marks[side], refresh.monitor.calendar
    return f"{calendar.first_day(min(blocks))} to {calendar.last_day(max(blocks))}"


def series_seen(refresh: Refresh, side: str) -> set[str]:
    """Among the rows that this tick read."""
    return {refresh.context.series.names[number] for number in refresh.reader.series_seen[side].tolist()}


def unknown_names(refresh: Refresh) -> Iterator[str]:
    """Settings that name what the data lacks. It may yet come, so they are no error."""
    series = refresh.state.names["series"]
    for name in sorted({name for incident in refresh.monitor.exclude for name in incident.series}.difference(series)):
        yield f"exclude: there is no series {name!r}. {suggestion(name, series[:10_000])}"


def no_pairs(refresh: Refresh) -> MonitorError:
    state = refresh.state
    for side in SIDES:
        if not state.total(side, "usable"):
            _, reason = max((count, reason) for own, reason, count in state.left_out() if own == side)
            return ConfigError(
                f"No pairs: none of the {side} can be used, mostly because of {REASONS[reason]}. "
                "`forecast-monitor check` shows an example row."
            )
    forecast, observed = series_seen(refresh, "forecasts"), series_seen(refresh, "actuals")
    if forecast and observed and not forecast & observed:
        return ConfigError(
            f"No pairs: the series keys never meet. The forecasts have keys like {min(forecast)!r}, "
            f"and the actuals like {min(observed)!r}. Check `series`, or make the keys alike in a `query`."
        )
    return MonitorError(
        f"No pairs: no forecast has an actual for a period that has ended. The forecasts cover "
        f"{date_range(refresh, 'forecasts')}, and the actuals {date_range(refresh, 'actuals')}. "
        "Check `time`, `series`, `timezone` and `settle`, or wait for actuals."
    )
