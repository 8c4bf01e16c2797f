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
    shown, rest = without_password(url), url.partition("://")[2]
    scheme = scheme_of(url) or ""
    if rest.startswith("/") and "?" not in rest:
        return Address(scheme, shown, path=unquote(rest[1:]))
    # People leave @, / and ? unescaped in passwords, so the last @ outside an option ends one.
    masked = _SECRET_OPTION.sub(lambda found: "_" * len(found[0]), rest)
    at = (
        masked.rfind("@")
        if ":" in masked.partition("/")[0]
        else masked.partition("/")[0].rfind("@")
    )
    user, _, password = rest[: max(at, 0)].partition(":")
    place, _, query = rest[at + 1 :].partition("?")
    server, _, path = place.partition("/")
    host = _HOST.fullmatch(server)
    if host is None:
        raise DatabaseError(
            f"the address is not of the form {scheme}://USER:PASSWORD@HOST:PORT/NAME"
        )
    secrets = [password, *(found[2] for found in _SECRET_OPTION.finditer(rest))]
    forms = {form for secret in secrets if secret for form in (secret, unquote(secret))}
    return Address(
        scheme,
        shown,
        unquote(host[1].strip("[]")),
        int(host[2]) if host[2] else None,
        unquote(path),
        unquote(user),
        unquote(password),
        dict(parse_qsl(query)),
        tuple(sorted(forms, key=len, reverse=True)),
    )
