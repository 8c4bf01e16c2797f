import datetime
import math
import os
import socket
import sqlite3
import subprocess
import sys
import traceback
from urllib.parse import unquote

import pytest

from rulekit.databases.connecting import connect, is_database_url, mysql_settings, postgres_settings
from rulekit.databases.database import Values
from rulekit.databases.urls import read_address, without_password
from rulekit.errors import DatabaseError
from rulekit.language.values import Kind
from rulekit.table.remote.relation import Relation, batches_of
from tests.support.engines import ENGINES, database, engine_url


def failure(target):
    """All that a user could see of the error, its causes included."""
    with pytest.raises(DatabaseError) as caught:
        connect(target)
    return "".join(traceback.format_exception(caught.type, caught.value, None))


@pytest.mark.parametrize("engine", ENGINES)
def test_rows_come_back_as_they_were_loaded(engine):
    opened, day = database(engine), datetime.date(2024, 2, 29)
    columns = {
        "n": Values(Kind.NUMBER, [0.1, 5e-324, None]),
        "50% `odd`": Values(Kind.TEXT, ["it's \\ %s 😀", "", None]),
        "b": Values(Kind.BOOLEAN, [True, False, None]),
        "d": Values(Kind.DATE, [day, None, None]),
        "empty": Values(Kind.NUMBER, [None] * 3),
    }
    with opened.temporary_table(columns) as table:
        names, rows = opened.run(f"SELECT * FROM {table}")
    assert names == list(columns)
    assert set(rows) == {
        (0.1, "it's \\ %s 😀", True, str(day) if engine == "sqlite" else day, None),
        (5e-324, "", False, None, None),
        (None,) * 5,
    }
    with pytest.raises(DatabaseError, match=table):
        opened.run(f"SELECT * FROM {table}")
    assert opened.dialect.name == engine
    assert opened.version.split(".")[0].isdecimal()


@pytest.mark.parametrize(
    ("engine", "kind", "cell"), [("mariadb", Kind.NUMBER, math.inf), ("postgres", Kind.TEXT, "\0")]
)
def test_what_an_engine_cannot_hold(engine, kind, cell):
    opened = database(engine)
    assert not opened.holds(cell)
    loading = opened.temporary_table({"x": Values(kind, [cell])})
    with pytest.raises(DatabaseError, match="cannot load"), loading:
        pass


@pytest.mark.parametrize("engine", ["postgres", "mariadb", "mysql"])
def test_a_refused_login_shows_no_password(engine):
    url = engine_url(engine)
    message = failure(url.replace(read_address(url).password, "hunter%32"))
    assert "cannot connect" in message and "rulekit:***@" in message
    assert "hunter" not in message
    assert read_address(url).password not in repr(database(engine)) + repr(read_address(url))


@pytest.mark.parametrize("scheme", ["postgresql", "mysql+pymysql", "oracle"])
@pytest.mark.parametrize(
    "form",
    [
        "{scheme}://ann:hunter@127.0.0.1:{port}/db",
        "{scheme}://ann:a@hunter/b?c#hunter@127.0.0.1:{port}/db",
        "{scheme}://127.0.0.1:{port}/db?password=a@hunter",
        "{scheme}://ann:hunter/db",
        "{scheme}:/ann:hunter@127.0.0.1:{port}/db",
        "password=hunter host=127.0.0.1 port={port}",
    ],
)
def test_no_address_shows_its_password(scheme, form):
    # A port of our own that is bound and not listening refuses every connection.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "hunter" not in failure(form.format(scheme=scheme, port=closed.getsockname()[1]))


def test_the_parts_of_an_address():
    address = read_address("postgresql://a%40b:p@s/s%21@[::1]:5433/my%20db?sslmode=require")
    parts = (address.user, address.password, address.host, address.port, address.path)
    assert parts == ("a@b", "p@s/s!", "::1", 5433, "my db")
    assert address.options == {"sslmode": "require"}
    assert without_password("mysql://ann@host/db") == "mysql://ann@host/db"
    assert (
        is_database_url("sqlite:///a.db")
        and not is_database_url("a.csv")
        and not is_database_url("https://a/b.csv")
    )


@pytest.mark.parametrize(
    "rest",
    [
        "db.example:5433/shop?user=ann@corp",
        "ann:secret@db.example/shop?application_name=a@b&sslmode=require",
        "ann:secret@db.example?application_name=a@b",
        "ann@db.example:5433/shop?password=a+b@c",
        "ann:se?cr=et@db.example/shop",
        "a%40b:p%2F%3F@[::1]:5433/my%20db?options=-c%20jit%3Doff",
        "one.example:5433,two.example:5434/shop?target_session_attrs=any",
        "/shop?host=/var/run/postgresql",
        "%2Fvar%2Frun%2Fpostgresql/shop",
        "db.example/shop?ssl=true",
        "one.example,two.example:5434/shop?sslmode=",
    ],
)
def test_a_url_is_read_as_libpq_reads_it(rest):
    from psycopg.conninfo import conninfo_to_dict

    address = read_address(f"postgresql://{rest}")
    ours = {key: str(value) for key, value in postgres_settings(address).items()}
    usual = {"connect_timeout": "10", "client_encoding": "utf8"}
    assert ours == usual | conninfo_to_dict(f"postgresql://{rest}")
    assert address.host.partition(",")[0] in unquote(address.shown)
    assert ours.get("password", "?!") not in address.shown


def test_the_options_of_sqlalchemys_urls_for_mysql():
    url = "mysql+pymysql://ann:p@db.example/shop?charset=utf8mb4&connect_timeout=3"
    assert mysql_settings(read_address(f"{url}&unix_socket=a+@b&ssl_disabled=True")) == {
        "host": "db.example",
        "database": "shop",
        "user": "ann",
        "password": b"p",
        "charset": "utf8mb4",
        "connect_timeout": 3,
        "unix_socket": "a @b",
        "ssl_disabled": True,
    }


@pytest.mark.parametrize(
    ("option", "told"),
    [
        ("port=x", "bad value"),
        ("port=70000", "bad value"),
        ("read_timeout=-1", "bad value"),
        ("local_infile=1", "the only options"),
        ("connect_timeout=3&ssl", "bad value"),
        ("ssl_ca=", "a path"),
        ("ssl_key=a.pem", "a key its cert"),
        ("ssl_ca=absent.pem", "cannot read ssl_ca"),
        ("ssl_verify_cert=true&ssl_disabled=true", "turn it off"),
    ],
)
def test_a_bad_option_of_mysql_is_named(option, told):
    with pytest.raises(DatabaseError, match=told):
        mysql_settings(read_address(f"mysql://db.example/shop?{option}"))


@pytest.fixture
def authority():
    """MySQL signs itself a certificate, which is not for the name 127.0.0.1."""
    engine_url("mysql")
    return f"{os.environ['RULEKIT_SERVERS']}/mysql/data/ca.pem"


def cipher(url):
    with connect(url) as opened:
        return opened.run("SHOW STATUS LIKE 'Ssl_cipher'").rows[0][1]


@pytest.mark.parametrize(
    "asked", ["ssl=true", "ssl_ca={}", "ssl_verify_identity=true", "ssl_verify_cert=1"]
)
def test_tls_that_is_asked_for_is_enforced(asked, authority, monkeypatch):
    plain, secure = (f"{engine_url(e)}?{asked.format(authority)}" for e in ("mariadb", "mysql"))
    assert "SSL is required" in failure(plain)
    assert "certificate verify failed" in failure(secure)
    monkeypatch.setenv("SSL_CERT_FILE", authority)
    assert "not valid for '127.0.0.1'" in failure(secure)
    monkeypatch.setattr("pymysql.VERSION", (1, 1, 1, "final", 1))
    assert "upgrade" in failure(plain)


@pytest.mark.parametrize(
    ("rest", "is_checked"),
    [
        ("db.example/shop", True),
        ("127.example/shop", True),
        ("localhost/shop?host=db.example", True),
        ("db.example/shop?ssl_verify_identity=false", True),
        ("db.example/shop?ssl_verify_cert=false", False),
        ("db.example/shop?ssl=false", None),
        ("db.example/shop?unix_socket=a.sock", None),
        ("LOCALHOST/shop", None),
        ("[::1]/shop", None),
    ],
)
def test_a_server_elsewhere_must_prove_itself_unless_told_otherwise(rest, is_checked):
    context = mysql_settings(read_address(f"mysql://{rest}")).get("ssl")
    assert (context and bool(context.verify_mode)) == is_checked


@pytest.mark.parametrize("engine", ["mariadb", "mysql"])
def test_a_server_that_cannot_prove_itself_is_refused_with_the_remedy(engine, monkeypatch):
    monkeypatch.setattr("rulekit.databases.connecting._is_local", lambda settings: False)
    assert "?ssl_ca=FILE" in failure(engine_url(engine))


def test_each_check_of_tls_can_be_turned_off(authority):
    url = engine_url("mysql")
    assert "certificate verify failed" in failure(f"{url}?ssl=true&ssl_verify_identity=false")
    assert cipher(f"{url}?ssl_ca={authority}&ssl_verify_identity=false")
    assert cipher(f"{url}?ssl=true&ssl_verify_cert=false")
    assert not cipher(f"{url}?ssl=false")
    assert "SSL" in failure(f"{engine_url('postgres')}?ssl=true")


@pytest.mark.parametrize("engine", ["mariadb", "mysql"])
@pytest.mark.parametrize("start", ["ä€", "%C3%A4%E2%82%AC"])
def test_a_password_may_have_any_letter(engine, start):
    with connect(engine_url(engine).replace("rulekit:", f"accented:{start}")) as opened:
        assert opened.run("SELECT CURRENT_USER()").rows == [("accented@127.0.0.1",)]


@pytest.mark.parametrize("engine", ["postgres", "mariadb"])
def test_a_timeout_of_zero_is_no_limit(engine):
    with connect(f"{engine_url(engine)}?connect_timeout=0") as opened:
        assert opened.run("SELECT 1").rows == [(1,)]


@pytest.mark.parametrize("text", ["password=hunter", "[client]\npassword=hunter€"])
def test_a_bad_option_file_shows_no_password(text, tmp_path):
    (path := tmp_path / "my.cnf").write_text(text)
    server = read_address(engine_url("mariadb")).server
    message = failure(f"mysql://rulekit@{server}/rulekit?read_default_file={path}")
    assert "option file" in message and "hunter" not in message


@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
def test_a_file_is_never_created(engine, tmp_path):
    assert "cannot open" in failure(f"{engine}:///{tmp_path / 'absent.db'}")
    assert "three slashes" in failure(f"{engine}://absent.db")
    assert not list(tmp_path.iterdir())


def test_a_file_is_read_only_unless_asked(tmp_path):
    path = tmp_path / "my #1.db"
    sqlite3.connect(path).close()
    with connect(f"sqlite:///{path}") as opened:
        with opened.temporary_table({"x": Values(Kind.NUMBER, [1.0])}) as table:
            assert opened.run(f"SELECT x FROM {table}").rows == [(1.0,)]
        with pytest.raises(DatabaseError, match="readonly"):
            opened.run("CREATE TABLE t (x)")
    with connect(f"sqlite:///{path}", write=True) as opened:
        opened.run("CREATE TABLE t (x)")


@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
def test_a_reader_that_stops_early_may_outlive_its_connection(engine):
    with connect(engine) as opened:
        batches = batches_of(Relation(opened, "(SELECT 1 AS x)", "t"), [0])
        assert next(batches).n_rows == 1
    batches.close()


def test_a_lost_connection_is_a_clear_error():
    opened = connect(engine_url("postgres"))
    table = opened.temporary_table({"x": Values(Kind.NUMBER, [1.0])})
    with pytest.raises(DatabaseError, match="terminating connection"), opened, table:
        opened.run("SELECT pg_terminate_backend(pg_backend_pid())")


def test_an_unknown_engine_or_an_absent_driver_says_what_to_do(monkeypatch):
    assert 'did you mean "duckdb"' in failure("duckdd")
    assert "give its URL" in failure("postgres")
    monkeypatch.setitem(sys.modules, "chdb.session", None)
    assert "pip install chdb" in failure("clickhouse")


def test_duckdb_opens_in_a_notebook_that_has_no_widgets():
    code = """
import sys
from types import SimpleNamespace as Module
kernel = Module(config={"IPKernelApp": {}})
sys.modules["IPython"] = Module(get_ipython=lambda: kernel)
sys.modules["ipywidgets"] = None
import rulekit
model = rulekit.parse("rulekit 3 input x: number output y: {0, 1} rules { if x > 1 then 1 else 0 }")
assert model.verify(on="duckdb").passed
"""
    subprocess.run([sys.executable, "-c", code], check=True)
