"""Which indexes would keep a tick's cost independent of the history."""

from sqlalchemy import inspect

from monitor.source.table import Table


def index_advice(table: Table) -> list[str]:
    session, relation = table.session, table.relation
    if session.engine.dialect.name == "duckdb":  # it skips row groups by itself
        return []
    if table.spelling is None:
        return [f"Each tick counts all {table.label}, as {table.side.time} does not sort by date. A DATE column would."]
    columns = [str(field.column.key) for field in (table.time, table.changed) if field]
    with session.errors():
        inspector = inspect(session.connection)
        if relation.table not in inspector.get_table_names(relation.schema):
            return [f"The tables behind the {table.label} should have an index on {' and on '.join(columns)}."]
        place = (str(relation.table), relation.schema)
        keys = [index["column_names"] for index in inspector.get_indexes(*place)]
        keys += [[*unique["column_names"]] for unique in inspector.get_unique_constraints(*place)]
        keys.append([*inspector.get_pk_constraint(*place)["constrained_columns"]])
    quote = session.engine.dialect.identifier_preparer.quote
    name = ".".join(quote(part) for part in (relation.schema, relation.table) if part)
    when = "once the table is large" if table.is_small else "now"
    return [
        f"An index would help {when}: CREATE INDEX {quote(f'{relation.table}_{column}')} ON {name} ({quote(column)});"
        for column in dict.fromkeys(columns)
        if not any(key[:1] == [column] for key in keys)
    ]
