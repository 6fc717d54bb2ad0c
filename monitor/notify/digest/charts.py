"""The charts, as PNG. No text of the user's goes into them: their captions carry it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from io import BytesIO
from threading import Lock
from typing import Any

import numpy as np

from monitor.notify.digest.summary import Trace
from monitor.periods import Calendar, Floats, Ints
from monitor.store.alerts import Alert
from monitor.text import figure

INK, BLUE, PALE, RED, GRID = "#1f2933", "#1f78d1", "#d6e6f7", "#c2410c", "#e4e7eb"
STYLE = {
    "font.size": 10.5,
    "axes.titlesize": 11.5,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.xmargin": 0.01,
    "grid.color": GRID,
    "legend.frameon": False,
    **{f"axes.spines.{side}": False for side in ("top", "right", "left", "bottom")},
    **dict.fromkeys(("xtick.color", "ytick.color"), "#52606d"),
    "ytick.major.size": 0,
}
WIDTH_INCHES, DOTS_PER_INCH = 6.0, 200
GARBAGE = 5  # a value this many times the usual range away does not set the scale
_drawing = Lock()  # matplotlib's settings are global


def history(calendar: Calendar, trace: Trace, level: float | None, alerts: Sequence[Alert]) -> bytes:
    blocks = np.arange(trace.blocks[0], trace.blocks[-1] + 1)
    days = np.array([calendar.first_day(block) for block in blocks.tolist()], dtype="datetime64[D]")

    def spaced(values: Floats) -> Floats:
        """A block without pairs is a gap."""
        whole = np.full(len(blocks), np.nan)
        whole[trace.blocks - blocks[0]] = values
        return whole

    actual, error = spaced(trace.actual), spaced(trace.error)
    with _figure(5.6, (5, 3, 2)) as (png, (top, middle, bottom)):
        from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

        dots = {"marker": ".", "markersize": 4 if len(blocks) < 40 or len(blocks) > len(trace.blocks) else 0}
        top.plot(days, actual, color=INK, linewidth=1.2, label="actual", zorder=3, **dots)
        top.plot(days, actual + error, color=BLUE, linewidth=1.5, label="forecast", **dots)
        shown = [actual, actual + error]
        if level is not None:
            series = trace.series
            lower = actual + error - spaced(trace.below * series)
            shown += [lower, lower + spaced(trace.cells["interval_width"] * series)]
            label = f"{level:g}% {'ranges, summed' if series.max() > 1.5 else 'range'}"
            top.fill_between(days, *shown[2:], color=PALE, linewidth=0, label=label)
        top.set_title("Forecast and actual", pad=20)
        top.legend(ncols=3, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0, borderpad=0.1, handlelength=1.2)
        _scale(top, np.concatenate(shown))

        width = 365.25 / calendar.blocks_per_year
        middle.vlines(days, 0, error, color=BLUE, linewidth=min(max(260 / len(blocks), 0.5), 14))
        middle.set_title("Error: above zero is too high" + ", alerts shaded" * _shade(middle, days, width, alerts))
        _scale(middle, np.append(error, 0))
        bottom.plot(days, spaced(np.cumsum(trace.cells["period_error_sum"])), color=BLUE, linewidth=1.5, **dots)
        bottom.set_title("Cumulative error")
        for axes in (middle, bottom):
            axes.axhline(0, color=INK, linewidth=0.7)
        margin = np.timedelta64(round(width * (1 if len(blocks) > 5 else 3)), "D")
        bottom.set_xlim(days[0] - margin, days[-1] + margin)
        bottom.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))  # type: ignore[no-untyped-call]
        bottom.xaxis.set_major_formatter(ConciseDateFormatter(locator, show_offset=False))  # type: ignore[no-untyped-call]
        return png()


def by_horizon(calendar: Calendar, horizons: Ints, mae: Floats, bias: Floats) -> bytes:
    with _figure(2.4, (1,)) as (png, (axes,)):
        for values, label, color in ((mae, "MAE", BLUE), (bias, "bias (above zero is too high)", RED)):
            axes.plot(horizons, values, color=color, marker=".", label=label)
        axes.axhline(0, color=INK, linewidth=0.7)
        axes.set_title(f"Error by {calendar.period_name}s ahead", pad=20)
        axes.legend(ncols=2, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0, borderpad=0.1)
        axes.locator_params(axis="x", integer=True)
        return png()


@contextmanager
def _figure(inches: float, heights: Sequence[int]) -> Iterator[tuple[Callable[[], bytes], Any]]:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    def png() -> bytes:
        whole.savefig(out := BytesIO(), format="png", dpi=DOTS_PER_INCH, pil_kwargs={"compress_level": 3})
        return out.getvalue()

    with _drawing, rc_context(STYLE):  # type: ignore[arg-type]
        whole = Figure((WIDTH_INCHES, inches))
        # Fixed margins: a layout engine would draw everything twice.
        margins = {"left": 0.125, "right": 0.97, "top": 1 - 0.55 / inches, "bottom": 0.3 / inches, "hspace": 0.3}
        monitors = whole.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights, gridspec_kw=margins)
        for axes in monitors[:, 0]:
            axes.yaxis.set_major_formatter(lambda value, _: _tick(value))
            axes.locator_params(axis="y", nbins=4)
        for axes in monitors[:-1, 0]:
            axes.tick_params(axis="x", length=0)
        yield png, monitors[:, 0]


def _tick(value: float) -> str:
    return f"{value / 1000:g}k" if 1e4 <= abs(value) < 1e6 else f"{value:,g}" if abs(value) < 1e4 else figure(value)


def _scale(axes: Any, values: Floats) -> None:
    low, high = np.nanquantile(values, [0.05, 0.95])
    usual = values[np.abs(values - (low + high) / 2) <= GARBAGE * (high - low)]
    if high > low and len(usual) < np.isfinite(values).sum():
        axes.set_ylim(usual.min() - (high - low) / 4, usual.max() + (high - low) / 4)


def _shade(axes: Any, days: Any, width: float, alerts: Sequence[Alert]) -> bool:
    """From each alert's onset until it closed. Whether any is in view."""
    covered = np.zeros(len(days), dtype=bool)
    for alert in alerts:
        if alert.kind != "stale":
            covered |= (days >= np.datetime64(alert.since)) & (days <= np.datetime64(alert.resolved or date.max))
    edges, half = np.flatnonzero(np.diff(covered, prepend=False, append=False)), np.timedelta64(int(12 * width), "h")
    for first, end in edges.reshape(-1, 2):
        axes.axvspan(days[first] - half, days[end - 1] + half, color=RED, alpha=0.13, linewidth=0)
    return bool(covered.any())
