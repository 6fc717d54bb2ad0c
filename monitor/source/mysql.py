"""MySQL and MariaDB."""

from sqlalchemy import URL, Engine, NullPool

from monitor.source.session import Session
from monitor.urls import open_engine


class MySQL(Session):
    @classmethod
    def engine_for(cls, url: URL, timeout: float) -> Engine:
        # The server's own limit cannot help when the server is gone.
        wanted = timeout and url.get_driver_name() in ("pymysql", "mysqldb")
        return open_engine(url, poolclass=NullPool, connect_args={"read_timeout": int(timeout) + 10} if wanted else {})

    def opening_statements(self) -> list[str]:
        mariadb = getattr(self.engine.dialect, "is_mariadb", False)
        limit = (
            f"max_statement_time = {self.timeout}" if mariadb else f"max_execution_time = {int(self.timeout * 1000)}"
        )
        return [
            f"SET SESSION {limit}",
            "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
            "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY",
        ]
