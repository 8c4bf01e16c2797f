"""Open an engine by its name or URL."""

import importlib

from rulekit.databases.database import Database
from rulekit.databases.urls import Address, read_address, scheme_of, without_password
from rulekit.errors import DatabaseError, suggestion

# Each of these is a module of `drivers`. The embedded ones open, empty, by their name alone.
EMBEDDED = ("sqlite", "duckdb", "clickhouse", "spark")
_SCHEMES = {
    "sqlite": "sqlite",
    "duckdb": "duckdb",
    "postgres": "postgres",
    "postgresql": "postgres",
    "mariadb": "mysql",
    "mysql": "mysql",
}


def is_url(text: object) -> bool:
    """Whether this is the URL of a database that `connect` can open."""
    return isinstance(text, str) and scheme_of(text) in _SCHEMES


def connect(target: str, *, write: bool = False) -> Database:
    """A database file is never created, and unless `write` is set it is opened read-only."""
    if target in EMBEDDED:
        module, address = target, Address(target, target)
    elif is_url(target):
        address = read_address(target)
        module = _SCHEMES[address.scheme]
    else:
        raise DatabaseError(_unknown(target))
    database: Database = importlib.import_module(f"{__package__}.drivers.{module}").Driver(
        address, write
    )
    return database


def _unknown(target: str) -> str:
    if target in _SCHEMES:
        return f"{target} is a server; give its URL, as in {target}://USER:PASSWORD@HOST/NAME"
    # Only the first word is shown: in text that is no URL, anything after it may be a password.
    word = without_password(target).replace("=", ":").partition(":")[0]
    near = suggestion(word, [*EMBEDDED, *_SCHEMES]) or "."
    return (
        f'cannot open "{word}"{near} Name one of {", ".join(EMBEDDED)}, or give a URL that '
        f"starts with {', '.join(scheme + '://' for scheme in _SCHEMES)}"
    )
