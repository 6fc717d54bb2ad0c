"""The pieces of a Grafana dashboard, as JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

Json = dict[str, Any]
SOURCE = {"type": "prometheus", "uid": "${source}"}
LEGEND = {"showLegend": True, "displayMode": "list", "placement": "bottom", "calcs": []}
TOOLTIP = {"mode": "multi", "sort": "none"}
DASHED = {"custom.lineStyle": {"fill": "dash", "dash": [10, 10]}, "color": {"mode": "fixed", "fixedColor": "text"}}


def override(name: str, properties: Json) -> Json:
    values = [{"id": key, "value": value} for key, value in properties.items()]
    return {"matcher": {"id": "byName", "options": name}, "properties": values}


def panel(kind: str, title: str, reading: str, unit: str, targets: list[Json], options: Json, **defaults: Any) -> Json:
    targets = [{"refId": chr(ord("A") + place), "datasource": SOURCE, **own} for place, own in enumerate(targets)]
    return {
        "type": kind,
        "title": title,
        "description": reading,
        "datasource": SOURCE,
        "targets": targets,
        "options": options,
        "fieldConfig": {"defaults": {"unit": unit, **defaults}, "overrides": []},
        "gridPos": {"w": 12, "h": 8},
    }


def lines(
    title: str, reading: str, unit: str, queries: Mapping[str, str], *, against: str = "", **defaults: Any
) -> Json:
    """`queries` are by legend. The one named by `against` is drawn as a dashed reference."""
    targets = [{"expr": query, "legendFormat": legend, "range": True} for legend, query in queries.items()]
    custom = {"spanNulls": False, "lineWidth": 2, "showPoints": "auto", "lineInterpolation": "stepAfter"}
    made = panel(
        "timeseries", title, reading, unit, targets, {"legend": LEGEND, "tooltip": TOOLTIP}, custom=custom, **defaults
    )
    made["fieldConfig"]["overrides"] = [override(against, DASHED)] if against else []
    return made


def _rows(columns: Mapping[str, str], hidden: Sequence[str], *steps: tuple[str, Json]) -> tuple[list[Json], list[Json]]:
    """One instant query per column, merged into one table by their labels."""
    targets = [{"expr": query, "instant": True, "range": False, "format": "table"} for query in columns.values()]
    names = {"Value" if len(columns) == 1 else f"Value #{chr(ord('A') + n)}": name for n, name in enumerate(columns)}
    renamed = {"excludeByName": {"Time": True}, "renameByName": names}
    all_steps = [("merge", {}), ("organize", renamed), *steps]
    all_steps += [("organize", {"excludeByName": dict.fromkeys(hidden, True)})] * bool(hidden)
    return targets, [{"id": name, "options": options} for name, options in all_steps]


def _sorted(field: str, *, descending: bool = False) -> tuple[str, Json]:
    return "sortBy", {"sort": [{"field": field, "desc": descending}]}


def _as(field: str, kind: str) -> tuple[str, Json]:
    return "convertFieldType", {"conversions": [{"targetField": field, "destinationType": kind}]}


def bars(title: str, reading: str, unit: str, label: str, name: str, query: str, *, order: str = "") -> Json:
    """The present value by a label, sorted by that label or by the one named in `order`."""
    numeric = [_as(label, "number"), _sorted(label), _as(label, "string")]
    steps = numeric if label == "horizon" else [_sorted(order or label)]
    by = ", ".join(filter(None, (label, order)))
    targets, transformations = _rows({name: f"max by ({by}) ({query})"}, [order] * bool(order), *steps)
    options = {"xField": label, "showValue": "never", "xTickLabelSpacing": 100 * (not order), "tooltip": TOOLTIP}
    made = panel("barchart", title, reading, unit, targets, options | {"legend": LEGEND | {"showLegend": False}})
    made["fieldConfig"]["defaults"] |= {"color": {"mode": "fixed", "fixedColor": "blue"}, "custom": {"axisSoftMin": 0}}
    return made | {"transformations": transformations}


def table(title: str, reading: str, columns: Mapping[str, str], order: str, styles: Mapping[str, Json]) -> Json:
    targets, transformations = _rows(columns, (), _sorted(order, descending=True))
    made = panel("table", title, reading, "short", targets, {"showHeader": True}, noValue="-")
    made["fieldConfig"]["overrides"] = [override(name, style) for name, style in styles.items()]
    return made | {"transformations": transformations}


def wide(made: Json) -> Json:
    return made | {"gridPos": {"w": 24, "h": 8}}


def variable(name: str, selector: str, *, several: bool = False, default: str = "") -> Json:
    query = f"label_values({selector}, {name})"
    made = {
        "type": "query",
        "name": name,
        "datasource": SOURCE,
        "query": query,
        "refresh": 2,
        "sort": 3,
    }
    if several:
        return made | {
            "multi": True,
            "includeAll": True,
            "allValue": ".*",
            "current": {"text": "All", "value": "$__all"},
        }
    return made | ({"current": {"text": default, "value": default}} if default else {})


def dashboard(
    name: str, since: str, variables: list[Json], panels: list[Json], annotations: Sequence[Json] = ()
) -> Json:
    x = y = 0
    for number, own in enumerate(panels, start=1):
        width, height = own["gridPos"]["w"], own["gridPos"]["h"]
        x, y = (x, y) if x + width <= 24 else (0, y + height)
        own |= {"id": number, "gridPos": {"x": x, "y": y, "w": width, "h": height}}
        x += width
    source = {"type": "datasource", "name": "source", "label": "data source", "query": "prometheus"}
    link = {"type": "dashboards", "title": "Forecasts", "tags": ["forecast-monitor"], "icon": "", "tooltip": ""}
    return {
        "uid": f"forecast-monitor-{name.lower()}",
        "title": f"Forecasts: {name}",
        "tags": ["forecast-monitor"],
        "schemaVersion": 42,
        "graphTooltip": 1,
        "time": {"from": f"now-{since}", "to": "now"},
        "refresh": "1m",
        "links": [link | {"asDropdown": False, "includeVars": False, "keepTime": False, "targetBlank": False}],
        "templating": {"list": [source, *variables]},
        "annotations": {"list": [{"datasource": SOURCE, "enable": True, **own} for own in annotations]},
        "panels": panels,
    }
