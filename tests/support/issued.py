"""What the archive of a daily monitor should hold under `keep: issued`. It shares no code with the product.

A forecast's key is (model, site, origin, date), and an actual's is (site, date).
"""

from collections import Counter, defaultdict
from datetime import date

import pandas as pd

from support import reference
from support.data import merged


class Issued:
    def __init__(self):
        self.values = {"forecasts": {}, "actuals": {}}  # tuples; an actual's is (None,) if its row is of no use
        self.held = {"forecasts": {}, "actuals": {}}  # "kept", "rewritten" or "missing", where the source differs
        self.were_read = set()  # the actuals that have had a value
        self.ended = 0  # the newest day that was ever whole
        self.last_reading = None  # of the actuals; None where it has to be repeated

    def read(self, forecasts, actuals, monitor, now):
        """One tick that sees all rows. Each is a key, values and a stamp."""
        fills_zeros = monitor["actuals"]["missing"] == "zero"
        reading = _by_key(actuals, 2), Counter((day, isinstance(value, int | float)) for _, day, value, _ in actuals)
        if reading != self.last_reading:  # a loss is judged again only when something changes
            self._read_actuals(reading[0], max(monitor["windows"]))
        self.last_reading = reading
        if rows := self._rows_by_day():
            rows = {day: rows[day] for day in reference.without_strays(rows)}
            whole = reference.last_whole_day(rows) if fills_zeros else max(rows)
            self.ended = max(self.ended, min(whole, now.toordinal() - 1))
        self._read_forecasts({key: own for key, own in _by_key(forecasts, 4).items() if own != (None,)}, fills_zeros)

    def narrow(self, side, rows):
        """`where` now gives these rows. What the source had until now, and they lack, goes."""
        stay = _by_key(rows, 4 if side == "forecasts" else 2).keys() | self.held[side].keys()
        self._remove(side, self.values[side].keys() - stay)
        if side == "actuals":
            self.last_reading = None

    def forget(self, models=(), series=(), origins=(), first=date.min, last=date.max, gone=False):
        """Gives the number of values that went."""

        def is_chosen(side, key):
            model, site, origin, day = key if side == "forecasts" else (None, key[0], None, key[1])
            named = ((model, models), (site, series), (origin, [str(own) for own in origins]))
            is_named = all(own in names for own, names in named if names)
            return is_named and str(first) <= day <= str(last) and (not gone or key in self.held[side])

        count = 0
        for side, values in self.values.items():
            known = values.keys() | (self.were_read if side == "actuals" else set())
            keys = {key for key in known if is_chosen(side, key)}
            count += sum(values[key] != (None,) for key in keys & values.keys())
            self._remove(side, keys)
            if side == "actuals" and self.last_reading and {*map(_day, keys)} & {*map(_day, self.last_reading[0])}:
                self.last_reading = None
        return count

    def counts(self):
        return Counter((side, how) for side, held in self.held.items() for how in held.values())

    def pairs(self, monitor, now):
        columns = (
            ["model", "site", "origin", "date", "forecast", "lower_80", "upper_80"],
            ["site", "date", "actual"],
        )
        tables = [
            pd.DataFrame([key + own for key, own in values.items()], columns=names)
            for values, names in zip(self.values.values(), columns, strict=True)
        ]
        as_archived = {side: {"where": None, "changed": None} for side in self.values}
        return reference.pairs(*tables, merged(monitor, **as_archived), now=now)

    def _read_forecasts(self, source, fills_zeros):
        values, held = self.values["forecasts"], self.held["forecasts"]
        held |= dict.fromkeys(values.keys() - source.keys(), "kept")
        for key, new in source.items():
            was, old, actual = held.pop(key, None), values.setdefault(key, new), (key[1], key[3])
            if old == new:
                continue
            is_known = actual in self.were_read or (fills_zeros and actual not in self.values["actuals"])
            is_too_late = was == "rewritten" or (is_known and _day(key) <= self.ended)
            both = list(zip(old, new, strict=True))
            differs = any(None not in pair and pair[0] != pair[1] for pair in both)
            with_new_bounds = tuple(later if first is None else first for first, later in both)
            values[key] = new if differs and not is_too_late else with_new_bounds
            if values[key] != new:
                held[key] = "rewritten" if differs else "kept"

    def _read_actuals(self, source, window):
        values, held = self.values["actuals"], self.held["actuals"]
        awaited = Counter(_day(key) for key in held if held[key] == "missing" and values[key] != (None,))
        lost = {key for key, own in values.items() if key not in source or source[key] == (None,) != own}
        for key in source.keys() - lost:
            values[key] = source[key]
            held.pop(key, None)
        self.were_read |= {key for key, own in source.items() if own != (None,)}
        fresh = lost - held.keys()
        held |= dict.fromkeys(fresh, "missing")
        present = reference.without_strays({_day(key) for key, own in source.items() if own != (None,)})
        if not present:
            return

        rows = self._rows_by_day()
        missing, start = {key for key in lost if held[key] == "missing"}, reference.without_strays(rows)[0]
        if purged := {key for key in missing if start <= _day(key) < present[0]}:
            purged |= {key for key in missing if _day(key) == present[0]}  # it may have stopped within that day
        held |= dict.fromkeys(purged, "kept")
        missing, fresh = missing - purged, fresh - purged

        def size(keys, days=rows):
            return sum(values[key] != (None,) and _day(key) in days for key in keys)

        def is_a_days_worth(keys):
            return size(keys) <= max((rows[_day(key)] for key in keys), default=0)

        live = {_day(key) for key, own in values.items() if own != (None,) and held.get(key) != "kept"}
        parts = (live, {day for day in live if day > max(rows) - window})
        is_sudden = not is_a_days_worth(fresh) and any(
            size(fresh, days) > 0.1 * sum(rows[day] for day in days) for days in parts
        )
        reloading = {_day(key) for key in missing - fresh}
        deleted = set() if is_sudden else {key for key in fresh if _day(key) not in reloading}
        is_filling = any(size(missing, [day]) < count for day, count in awaited.items())
        if not is_filling and is_a_days_worth(missing - deleted):
            deleted |= {key for key in missing if _day(key) < present[-1]}
        for key in deleted:
            del values[key], held[key]
            values |= {key: source[key]} if key in source else {}

    def _rows_by_day(self):
        return Counter(_day(key) for key, own in self.values["actuals"].items() if own != (None,))

    def _remove(self, side, keys):
        for key in keys:
            self.values[side].pop(key, None)
            self.held[side].pop(key, None)
        self.were_read -= keys


def _by_key(rows, width):
    """Of a key's usable rows the newest counts. It is (None,) if there is none, or the newest differ."""
    versions = defaultdict(list)
    for *row, stamp in rows:
        usable = versions[tuple("(null)" if part is None else part for part in row[:width])]
        if isinstance(row[width], int | float):
            usable.append((stamp or 0, tuple(row[width:])))
    found = {}
    for key, usable in versions.items():
        newest = {own for stamp, own in usable if stamp == max(stamp for stamp, _ in usable)}
        found[key] = newest.pop() if len(newest) == 1 else (None,)
    return found


def _day(key):
    return date.fromisoformat(key[-1]).toordinal()
