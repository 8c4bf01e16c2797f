"""Open an engine by its name or URL, through the library that reaches it."""

import configparser
import datetime
import math
import re
import sqlite3
import ssl
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from rulekit.databases.database import Cursor, Database, Result, Values, driver, rows_of
from rulekit.databases.dialects import dialect_named
from rulekit.databases.urls import Address, read_address, scheme_of, without_password
from rulekit.errors import DatabaseError, suggestion
from rulekit.language.values import Kind

# These open, empty, by their name alone.
EMBEDDED = ("sqlite", "duckdb", "clickhouse", "spark")
_SCHEMES = ("sqlite", "duckdb", "postgres", "postgresql", "mariadb", "mysql")


def is_database_url(text: object) -> bool:
    """Whether this is the URL of a database that `connect` can open."""
    return isinstance(text, str) and scheme_of(text) in _SCHEMES


def connect(target: str, *, write: bool = False) -> Database:
    """A database file is never created, and unless `write` is set it is opened read-only."""
    if target in EMBEDDED or is_database_url(target):
        address = Address(target, target) if target in EMBEDDED else read_address(target)
        return _DRIVERS[address.scheme](address, write)
    if target in _SCHEMES:
        example = f"{target}://USER:PASSWORD@HOST/NAME"
        raise DatabaseError(f"{target} is a server; give its URL, as in {example}")
    # Only the first word is shown: in text that is no URL, anything after it may be a password.
    word = without_password(target).replace("=", ":").partition(":")[0]
    near = suggestion(word, [*EMBEDDED, *_SCHEMES]) or "."
    raise DatabaseError(
        f'cannot open "{word}"{near} Name one of {", ".join(EMBEDDED)}, or give a URL that '
        f"starts with {', '.join(scheme + '://' for scheme in _SCHEMES)}"
    )


def _types(number: str, text: str, boolean: str, date: str) -> dict[Kind, str]:
    return {Kind.NUMBER: number, Kind.TEXT: text, Kind.BOOLEAN: boolean, Kind.DATE: date}


def _arrow_table(columns: Mapping[str, Values]) -> Any:
    """The columns are named c0, c1 and so on. One with no value at all is text."""
    pyarrow = driver("pyarrow", "pyarrow")
    arrays = (pyarrow.array(values.cells) for values in columns.values())
    typed = [a.cast("string") if pyarrow.types.is_null(a.type) else a for a in arrays]
    return pyarrow.table(typed, names=[f"c{position}" for position in range(len(typed))])


class SQLite(Database):
    """SQLite: `sqlite`, `sqlite:///relative.db` or `sqlite:////absolute.db`."""

    driver_errors = (sqlite3.Error,)
    types = _types("REAL", "TEXT", "INTEGER", "TEXT")
    version_query = "SELECT sqlite_version()"

    def __init__(self, address: Address, write: bool) -> None:
        super().__init__(address, "sqlite")
        uri = ":memory:"
        if address.file:
            uri = f"{Path(address.file).resolve().as_uri()}?mode={'rw' if write else 'ro'}"
        with self.errors("cannot open"):
            self.raw = sqlite3.connect(uri, uri=True, isolation_level=None)

    def load(self, name: str, columns: Mapping[str, Values]) -> None:
        self.create(name, columns)
        rows = (tuple(map(_bound, row)) for row in rows_of(columns))
        slots = ", ".join("?" * len(columns))
        with self.raw:
            self.raw.execute("BEGIN")
            self.raw.executemany(f"INSERT INTO {name} VALUES ({slots})", rows)


def _bound(cell: object) -> object:
    if isinstance(cell, Decimal):
        return float(cell)
    return cell.isoformat() if isinstance(cell, datetime.date) else cell


class DuckDB(Database):
    """DuckDB: `duckdb`, `duckdb:///relative.db` or `duckdb:////absolute.db`."""

    types = _types("DOUBLE", "VARCHAR", "BOOLEAN", "DATE")
    version_query = "SELECT ltrim(version(), 'v')"

    def __init__(self, address: Address, write: bool) -> None:
        super().__init__(address, "duckdb")
        duckdb = driver("duckdb", "duckdb")
        self.driver_errors = (duckdb.Error,)
        if address.file and not Path(address.file).is_file():
            raise DatabaseError(f"{address.shown}: cannot open: there is no such file")
        path = Path(address.file).resolve() if address.file else ":memory:"
        with self.errors("cannot open"):
            self.raw = duckdb.connect(path, read_only=bool(address.file) and not write)
            # A notebook without ipywidgets has no bar, and DuckDB then refuses to turn it off.
            with suppress(duckdb.InvalidInputException):
                self.raw.execute("SET enable_progress_bar = false")

    def describe(self, error: Exception) -> str:
        return str(error).partition("\nLINE ")[0]

    def cursor(self) -> AbstractContextManager[Cursor]:
        return nullcontext(self.raw)  # its own cursor would see no temporary table

    def load(self, name: str, columns: Mapping[str, Values]) -> None:
        self.create(name, columns)
        lists = ", ".join(["unnest(?)"] * len(columns))
        cells = [list(values.cells) for values in columns.values()]
        self.raw.execute(f"INSERT INTO {name} SELECT {lists}", cells)


def postgres_settings(address: Address) -> dict[str, object]:
    """libpq reads all but the login, which people seldom escape as it requires.

    What is left out comes from the environment and ~/.pgpass, as it does for psql.
    """
    query = urlencode(address.options, quote_via=quote)
    url = f"postgresql://{address.server}/{quote(address.path)}?{query}"
    usual = _given(user=address.user, password=address.password)
    usual |= {"connect_timeout": 10, "client_encoding": "utf8"}
    return usual | dict(driver("psycopg.conninfo", "psycopg").conninfo_to_dict(url))


def _given(**settings: object) -> dict[str, object]:
    return {key: value for key, value in settings.items() if value}


class Postgres(Database):
    """`postgresql://USER:PASSWORD@HOST:PORT/NAME?OPTION=VALUE`, with the options of libpq."""

    types = _types("float8", "text", "boolean", "date")
    version_query = "SHOW server_version"

    def __init__(self, address: Address, write: bool) -> None:
        super().__init__(address, "postgres")
        psycopg = driver("psycopg", "'psycopg[binary]'")
        self.driver_errors = (psycopg.Error, UnicodeError)
        with self.errors("cannot connect"):
            # Prepared statements would break behind a connection pooler.
            settings = postgres_settings(address)
            self.raw = psycopg.connect(**settings, autocommit=True, prepare_threshold=None)
            # Compiling a large CASE takes longer than running it.
            self.raw.execute("SET jit = off; SET extra_float_digits = 3")

    def holds(self, cell: object) -> bool:
        return not isinstance(cell, str) or "\0" not in cell

    def describe(self, error: Exception) -> str:
        # The excerpt of the statement is all that names a column which cannot be cast.
        return re.sub(r"\nLINE \d+: *(.*)\n *\^", r", in \1", str(error))

    @contextmanager
    def streaming_cursor(self) -> Iterator[Cursor]:
        with self.raw.transaction(), self.raw.cursor(name="rulekit_rows") as cursor:
            yield cursor

    def load(self, name: str, columns: Mapping[str, Values]) -> None:
        self.create(name, columns)
        with self.raw.cursor() as cursor, cursor.copy(f"COPY {name} FROM STDIN") as copy:
            for row in rows_of(columns):
                copy.write_row(row)


def _truth(text: str) -> bool:
    return ("false", "true", "no", "yes", "off", "on", "0", "1").index(text.lower()) % 2 == 1


def _port(text: str) -> int:
    return range(2**16).index(int(text))


def _seconds(text: str) -> int:
    """0 is no limit, as it is to the servers' own clients. PyMySQL takes at most a year."""
    year = 31_536_000
    return range(year + 1).index(int(text)) or year


# PyMySQL's options that SQLAlchemy's URLs give, each with the reader of its value.
_MYSQL_OPTIONS: dict[str, Callable[[str], str | int]] = {
    **dict.fromkeys(("host", "user", "password", "unix_socket", "charset"), str),
    **dict.fromkeys(("read_default_file", "read_default_group"), str),
    **dict.fromkeys(("ssl_ca", "ssl_cert", "ssl_key"), str),
    **dict.fromkeys(("ssl", "ssl_verify_cert", "ssl_verify_identity", "ssl_disabled"), _truth),
    **dict.fromkeys(("connect_timeout", "read_timeout", "write_timeout"), _seconds),
    "port": _port,
}


_TLS_REMEDY = (
    "; give the server's authority as in ?ssl_ca=FILE or, on a network that you trust, add "
    "?ssl_verify_cert=false to skip the check or ?ssl=false to go without TLS"
)


def mysql_settings(address: Address) -> dict[str, object]:
    texts = {"port": str(address.port)} if address.port else {}
    settings = _given(
        host=address.host, database=address.path, user=address.user, password=address.password
    )
    for key, text in (texts | address.options).items():
        try:
            settings[key] = _MYSQL_OPTIONS[key](text)
        except KeyError:
            known = ", ".join(_MYSQL_OPTIONS)
            raise DatabaseError(f"{address.shown}: the only options are {known}") from None
        except ValueError:
            raise DatabaseError(f"{address.shown}: the option {key} has a bad value") from None
    tls = {key: settings.pop(key) for key in list(settings) if key.startswith("ssl")}
    is_disabled = tls.pop("ssl_disabled", False) or tls.get("ssl") is False
    if not (is_disabled or _is_local(settings)):
        tls["ssl"] = True
    if any(value is not False for value in tls.values()):
        if is_disabled:
            raise DatabaseError(f"{address.shown}: the options both ask for TLS and turn it off")
        settings["ssl"] = _tls_context(address, tls)
    settings |= _given(ssl_disabled=is_disabled)
    if "password" in settings:  # PyMySQL would send Latin-1
        settings["password"] = str(settings["password"]).encode(errors="surrogateescape")
    # The server converts each column to this, which holds every character.
    return settings | {"charset": "utf8mb4"}


def _is_local(settings: Mapping[str, object]) -> bool:
    host = str(settings.get("host") or "localhost").lower()
    return bool(settings.get("unix_socket") or re.fullmatch(r"localhost|127[.\d]+|::1", host))


def _tls_context(address: Address, asked: Mapping[str, object]) -> ssl.SSLContext:
    """It checks the certificate and its name unless told not to. PyMySQL's own may skip both."""
    files = {key: address.options.get(f"ssl_{key}") for key in ("ca", "cert", "key")}
    if "" in files.values() or (files["key"] and not files["cert"]):
        raise DatabaseError(f"{address.shown}: give each of TLS's files a path, and a key its cert")
    try:
        context = ssl.create_default_context(cafile=files["ca"])
        if files["cert"]:
            context.load_cert_chain(files["cert"], files["key"])
    except OSError as error:
        names = " or ".join(f"ssl_{key}" for key, path in files.items() if path)
        raise DatabaseError(f"{address.shown}: cannot read {names}: {error.strerror}") from None
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # which MySQL's own certificates fail
    checks_certificate = asked.get("ssl_verify_cert", True)
    context.check_hostname = bool(asked.get("ssl_verify_identity", checks_certificate))
    if not (checks_certificate or context.check_hostname):
        context.verify_mode = ssl.CERT_NONE
    return context


class MySQL(Database):
    """MariaDB and MySQL: `mysql://USER:PASSWORD@HOST:PORT/NAME`. The server says which it is."""

    types = _types("DOUBLE", "TEXT CHARACTER SET utf8mb4", "BOOLEAN", "DATE")
    version_query = "SELECT SUBSTRING_INDEX(version(), '-', 1)"

    def __init__(self, address: Address, write: bool) -> None:
        super().__init__(address, "mysql")
        pymysql = driver("pymysql", "'pymysql[rsa]'")
        self.driver_errors = (pymysql.Error, OSError)
        settings = mysql_settings(address)
        may_ask = settings.keys() & {"ssl", "read_default_file", "read_default_group"}
        if may_ask and pymysql.VERSION < (1, 2):
            raise DatabaseError(
                f"{address.shown}: PyMySQL before 1.2 goes on in plain text where a server lacks "
                "TLS; upgrade it with: pip install --upgrade pymysql"
            )
        try:
            with self.errors("cannot connect"):
                self.raw = pymysql.connect(**settings, autocommit=True)
        except (ValueError, configparser.Error):  # these quote the password
            raise DatabaseError(
                f"{address.shown}: cannot connect: the host's name or the option file is "
                "malformed; a password that is not ASCII must be in the URL"
            ) from None
        is_mariadb = "mariadb" in self.raw.get_server_info().lower()
        self.dialect = dialect_named("mariadb" if is_mariadb else "mysql")

    def holds(self, cell: object) -> bool:
        return not isinstance(cell, float) or math.isfinite(cell)

    def describe(self, error: Exception) -> str:
        told = str(error.args[-1]) if error.args else ""
        return told + _TLS_REMEDY * bool(re.search("SSL is required|CERTIFICATE_VERIFY", told))

    def streaming_cursor(self) -> AbstractContextManager[Cursor]:
        # It is left open, because closing it would fetch all the remaining rows.
        return nullcontext(self.raw.cursor(driver("pymysql.cursors", "pymysql").SSCursor))

    def load(self, name: str, columns: Mapping[str, Values]) -> None:
        self.create(name, columns)
        slots = ", ".join(["%s"] * len(columns))
        with self.raw.cursor() as cursor:
            cursor.executemany(f"INSERT INTO {name} VALUES ({slots})", list(rows_of(columns)))

    def drop(self, name: str) -> None:
        self.execute(f"DROP TEMPORARY TABLE IF EXISTS {name}")


class ClickHouse(Database):
    """ClickHouse, embedded through chdb: `clickhouse`."""

    driver_errors = (RuntimeError,)
    types = _types("Nullable(Float64)", "Nullable(String)", "Nullable(Bool)", "Nullable(Date32)")

    def __init__(self, address: Address, write: bool) -> None:
        super().__init__(address, "clickhouse")
        with self.errors("cannot start"):
            self.raw = driver("chdb.session", "chdb").Session()

    def execute(self, statement: str) -> Result:
        result = self.raw.query(statement, "Arrow").bytes()
        if not result:
            return Result([], [])
        table = driver("pyarrow.ipc", "pyarrow").open_file(result).read_all()
        return Result(table.column_names, list(zip(*(c.to_pylist() for c in table.columns))))

    def load(self, name: str, columns: Mapping[str, Values]) -> None:
        self.create(name, columns, " ENGINE = Memory")
        table = _arrow_table(columns)
        with tempfile.TemporaryDirectory() as folder:
            path = str(Path(folder, "rows.arrow"))
            with driver("pyarrow.ipc", "pyarrow").new_file(path, table.schema) as file:
                file.write_table(table)
            listed = ", ".join(table.column_names)
            self.execute(
                f"INSERT INTO {name} SELECT {listed} FROM file({self.dialect.string(path)})"
            )


_ERROR_LOG = "SQLQueryContextLogger"
QUIET_AND_LOCAL = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "OFF",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
}


class Spark(Database):
    """Spark: `spark` is this process's session, or else a new local one."""

    types = _types("DOUBLE", "STRING", "BOOLEAN", "DATE")

    def __init__(self, address: Address, write: bool, session: object = None) -> None:
        super().__init__(address, "spark")
        sessions = driver("pyspark.sql", "pyspark pandas pyarrow").SparkSession
        self.driver_errors = (
            driver("pyspark.errors", "pyspark").PySparkException,
            driver("py4j.protocol", "pyspark").Py4JError,
        )
        self.raw = session or sessions.getActiveSession()
        self.owns_session = self.raw is None
        if self.owns_session:
            # It would print each error, with Java's stack, before we report it.
            driver("pyspark.logger", "pyspark").PySparkLogger.getLogger(_ERROR_LOG).disabled = True
            with self.errors("cannot start (Spark needs Java 17 or later)"):
                self.raw = sessions.builder.config(map=QUIET_AND_LOCAL).getOrCreate()

    def describe(self, error: Exception) -> str:
        return str(error).partition("\n\tat ")[0].partition("\n'Project")[0]

    def execute(self, statement: str) -> Result:
        frame = self.raw.sql(statement)
        return Result(frame.columns, [tuple(row) for row in frame.collect()])

    def driver_types(self, query: str) -> list[tuple[str, str]]:
        return list(self.raw.sql(query).dtypes)

    def load(self, name: str, columns: Mapping[str, Values]) -> None:
        frame = self.raw.createDataFrame(_arrow_table(columns))
        casts = (f"CAST(c{i} AS {values.type})" for i, values in enumerate(columns.values()))
        frame.selectExpr(*casts).toDF(*columns).createTempView(name)

    def drop(self, name: str) -> None:
        self.raw.catalog.dropTempView(name)

    def close(self) -> None:
        if self.owns_session:
            self.raw.stop()


_DRIVERS: dict[str, Callable[[Address, bool], Database]] = {
    "sqlite": SQLite,
    "duckdb": DuckDB,
    **dict.fromkeys(("postgres", "postgresql"), Postgres),
    **dict.fromkeys(("mysql", "mariadb"), MySQL),
    "clickhouse": ClickHouse,
    "spark": Spark,
}


def of_session(session: object) -> Database:
    """Wrap a user's SparkSession. Closing the result leaves the session running."""
    return Spark(Address("spark", "spark"), False, session)
