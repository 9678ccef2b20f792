"""How to reach a MySQL server: the settings of the sink, and of any plugin that inherits them."""

import re
from functools import cached_property
from pathlib import Path
from typing import Annotated, NamedTuple
from urllib.parse import parse_qsl, unquote

import msgspec

from spystats.db.database import Database
from spystats.sdk import Address, ConfigError, Duration, Secret, Settings
from spystats.sdk.settings import FromEnvironment, given_values, suggestion

SCHEMES = ("mysql://", "mariadb://")
_FORM = "mysql://user:password@host:3306/database"
# The password runs to the last "@", so one that came from ${VAR} may hold "@", "/", "?" or "#".
_URL = re.compile(
    r"(?:mysql|mariadb)://(?:(?P<user>[^:]*)(?::(?P<password>.*))?@)?(?P<hosts>[^/?@]*)"
    r"(?:/(?P<schema>[^/?@]*))?(?:\?(?P<options>[^@]*))?",
    re.DOTALL,
)
_URL_OPTIONS = (
    *("socket", "tls", "tls_ca", "tls_verify", "tls_cert", "tls_key"),
    *("pool_size", "connection_timeout", "idle_timeout", "max_lifetime"),
)


class Login(NamedTuple):
    user: str
    password: Secret
    hosts: list[Address]
    schema: str
    options: dict[str, str]


class MysqlSettings(Settings):
    url: Secret
    """`mysql://user:password@host:3306/database`. Of `host1,host2:3307`, the first that takes writes is used."""
    password: Secret | None = None
    """In place of the URL's, taken as it is, with no percent-decoding."""
    socket: Path | None = None
    """Connect through this unix socket and not to the URL's host."""
    pool_size: Annotated[int, msgspec.Meta(ge=1, le=256)] = 4
    """The most connections open at once."""
    connection_timeout: Duration = Duration("10s")
    """How long to wait for a free connection, a login or a statement's answer."""
    idle_timeout: Duration = Duration("10m")
    """A connection unused for this long is closed."""
    max_lifetime: Duration = Duration("2h")
    """A connection this old is closed as soon as it is not in use."""
    tls: bool = False
    """Encrypt, and fail if the server can't. Any other `tls_` setting turns this on."""
    tls_verify: bool = True
    """Check the server's certificate and host name."""
    tls_ca: Path | None = None
    """The authority that signed the server's certificate. Default: the system's."""
    tls_cert: Path | None = None
    """A client certificate."""
    tls_key: Path | None = None
    """The client certificate's key."""

    def validate(self) -> None:
        super().validate()
        for option, value in self.login.options.items():
            self._take_option(option, value)
        if self.socket and len(self.login.hosts) > 1:
            raise ConfigError('key "socket": a socket leads to one server, but "url" lists several')
        for path in (self.tls_ca, self.tls_cert, self.tls_key):
            if path is not None and not path.is_file():
                raise ConfigError(f"the TLS file {path} does not exist")
            self.tls = self.tls or path is not None
        # Whoever says how to check the certificate expects there to be one.
        named = {*given_values(self), *self.login.options}
        self.tls = self.tls or ("tls_verify" in named and "tls" not in named)

    def _take_option(self, option: str, value: str) -> None:
        if option not in _URL_OPTIONS:
            raise ConfigError(f'key "url": unknown option after "?"{suggestion(option, _URL_OPTIONS)}')
        if not value:
            raise ConfigError(f'key "url": the option "{option}" has no value')
        in_table = getattr(self, option)
        self.assign(option, FromEnvironment(value))
        if option in given_values(self) and in_table not in (None, getattr(self, option)):
            raise ConfigError(f'"{option}" has one value in "url" and another as a key; remove one')

    @cached_property
    def login(self) -> Login:
        if not self.url.reveal().startswith(SCHEMES):
            raise ConfigError(f'key "url": expected {_FORM}, but it does not start with mysql://')
        url = _URL.fullmatch(self.url.reveal())
        try:
            if url is None:
                raise ValueError
            names = [name.strip() for name in (url["hosts"] or "127.0.0.1").split(",")]
            if not all(names):
                raise ConfigError('key "url": a comma with no host beside it')
            hosts = [Address(name if re.search(r":\d+$", name) else f"{name}:3306") for name in names]
        except ValueError:
            raise ConfigError(f'key "url": expected {_FORM}') from None
        password = self.password or Secret(unquote(url["password"] or ""))
        hosts = list(dict.fromkeys(hosts))
        options = dict(parse_qsl(url["options"] or "", keep_blank_values=True))
        return Login(unquote(url["user"] or ""), password, hosts, unquote(url["schema"] or ""), options)

    @property
    def location(self) -> str:
        return f"mysql://{self.socket or ','.join(map(str, self.login.hosts))}/{self.login.schema}"

    @cached_property
    def database(self) -> Database:
        """The pool for these settings."""
        from spystats.db.mysql_pool import MysqlPool  # aiomysql takes 10 MB

        return MysqlPool(self)
