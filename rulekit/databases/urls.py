"""The address of a database, with its password kept out of sight."""

import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote

from rulekit.errors import DatabaseError

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9]+)(?:\+\w+)?://")
_SECRET_KEY = "(?:password|passwd|pwd|secret|token)"  # how an option's name ends
_SECRET_OPTION = re.compile(rf"([?&][\w-]*{_SECRET_KEY}=)([^&]*)", re.I)
_HOST = re.compile(r"(\[[^]]*\]|[^:]*)(?::([0-9]{1,5}))?")
_PASSWORD = re.compile(rf"://[^:/@]*:(.*)@|{_SECRET_KEY}\s*=\s*([^\s&;]*)", re.I | re.S)
HIDDEN = "***"


@dataclass(frozen=True)
class Address:
    scheme: str
    shown: str  # the URL without its secrets
    host: str = ""
    port: int | None = None
    path: str = ""  # a database's name, or its file
    user: str = ""
    password: str = field(default="", repr=False)
    options: dict[str, str] = field(default_factory=dict, repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)
    server: str = ""  # the hosts and ports, as they were written

    @property
    def file(self) -> str:
        """The file of an embedded engine, or nothing for one in memory."""
        if self.host:
            raise DatabaseError(
                f"{self.shown}: a file's URL has three slashes, as in {self.scheme}:///sales.db, "
                "or four before an absolute path"
            )
        return "" if self.path == ":memory:" else self.path

    def censored(self, message: str) -> str:
        for secret in self.secrets:
            message = message.replace(secret, HIDDEN)
        return message


def scheme_of(text: str) -> str | None:
    """A URL's scheme, less any `+driver` that SQLAlchemy's users would write."""
    found = _SCHEME.match(text)
    return found[1].lower() if found else None


def without_password(text: str) -> str:
    """Safe to print, even if the URL is malformed."""
    text = _SECRET_OPTION.sub(rf"\1{HIDDEN}", text)
    return re.sub(r"(?s)^((?:[^:/@]*://)?(?!//)[^:/]*:(?!//)).*@", rf"\1{HIDDEN}@", text)


def passwords_in(text: str) -> list[str]:
    """What may be a password in a URL, a JDBC URL or libpq's `key=value` pairs."""
    return list(filter(None, (in_url or in_pair for in_url, in_pair in _PASSWORD.findall(text))))


def read_address(url: str) -> Address:
    shown, (start, _, rest) = without_password(url), url.partition("://")
    scheme = scheme_of(url) or ""
    if rest.startswith("/") and "?" not in rest:
        return Address(scheme, shown, path=unquote(rest[1:]))
    place, query = _without_query(rest)
    login, server, path = _parts(place)
    user, _, password = login.partition(":")
    servers = [_HOST.fullmatch(one) for one in server.split(",")]
    hosts = [(unquote(found[1].strip("[]")), found[2] or "") for found in servers if found]
    if len(hosts) < len(servers):
        raise DatabaseError(
            f"the address is not of the form {scheme}://USER:PASSWORD@HOST:PORT/NAME"
        )
    if "@" in query:
        shown = f"{without_password(f'{start}://{place}')}?{HIDDEN}"
    # A plus is a space to SQLAlchemy, whose URLs name a driver, and a plus to libpq.
    query = query if "+" in start else query.replace("+", "%2B")
    options = dict(parse_qsl(query, keep_blank_values=True))
    names, ports = map(",".join, zip(*hosts))
    secrets = [password, *(found[2] for found in _SECRET_OPTION.finditer(rest))]
    forms = {form for secret in secrets if secret for form in (secret, unquote(secret))}
    port = int(ports) if ports.isdecimal() else None
    hidden = tuple(sorted(forms, key=len, reverse=True))
    path, user, password = map(unquote, (path, user, password))
    return Address(scheme, shown, names, port, path, user, password, options, hidden, server)


def _without_query(rest: str) -> tuple[str, str]:
    """Split at the first `?option=` that follows a whole address. A password may hold a `?`."""
    for found in re.finditer(r"\?(?=[\w-]+=|$)", rest):
        place = rest[: found.start()]
        is_whole = all(map(_HOST.fullmatch, _parts(place)[1].split(",")))
        may_be_login = ":" in place and not {"@", "/"} & set(place) and "@" in rest
        if is_whole and not may_be_login:
            return place, rest[found.end() :]
    return rest, ""


def _parts(place: str) -> tuple[str, str, str]:
    """The login, the server and the path. People leave @ and / unescaped in passwords."""
    first = place.partition("/")[0]
    at = place.rfind("@") if ":" in first else first.rfind("@")
    server, _, path = place[at + 1 :].partition("/")
    return place[: max(at, 0)], server, path
