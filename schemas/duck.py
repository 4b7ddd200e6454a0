"""DuckDB, shut off from everything but the tables that it is handed."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def locked_connection(memory_limit: str = "256MB", **settings: str | int | bool) -> "DuckDBPyConnection":
    """A new database in memory, in UTC, with no files, network or extensions, and settings that stay.

    Opening one takes some 15 ms, so keep it, and give each thread a `cursor()`. The memory limit covers
    joins, groups and sorts, but not what a scalar function such as `repeat` allocates.
    """
    import duckdb  # slow to import, and many pipelines need none of it

    connection = duckdb.connect(
        config={
            "enable_external_access": False,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "allow_community_extensions": False,
            "allow_persistent_secrets": False,
            "python_enable_replacements": False,
            "temp_directory": "",
            "memory_limit": memory_limit,
            "threads": 1,
            **settings,
        }
    )
    connection.execute(
        "SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'; SET GLOBAL lock_configuration = true"
    ).fetchall()
    return connection
