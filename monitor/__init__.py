"""Watches forecasts, and tells you when they drift. From Python, begin with `score` or `open`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from monitor.errors import ConfigError, MonitorError

if TYPE_CHECKING:
    from monitor.api import Monitor, Options, open, score

__all__ = ["ConfigError", "Monitor", "MonitorError", "Options", "open", "score"]


def __getattr__(name: str) -> Any:
    # Only when it is used, so that the command line starts at once.
    if name in __all__:
        return getattr(import_module("monitor.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
