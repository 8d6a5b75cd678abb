"""Where the gateways are, from the arguments, the environment or a local `dsec up`."""

import os
import re
import shlex
import ssl
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from yarl import URL

from ._errors import invalid

_DEFAULT_URL = "http://127.0.0.1:7420"
_MOST_CONNECTIONS = 8192


@dataclass(frozen=True, kw_only=True)
class Settings:
    urls: tuple[str, ...]
    """Without a slash at the end."""
    api_key: str | None = field(repr=False)
    authorities: str | None
    """In PEM."""
    retry_s: float
    max_connections: int | None


def connection_limit(settings: Settings) -> int:
    """By default half of the open files, as a trainer also talks to its model."""
    if settings.max_connections is not None:
        return settings.max_connections
    if sys.platform == "win32":
        return _MOST_CONNECTIONS
    import resource

    open_files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if open_files == resource.RLIM_INFINITY:
        return _MOST_CONNECTIONS
    return min(open_files // 2, _MOST_CONNECTIONS)


@cache
def tls_context(authorities: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context(cadata=authorities)
    # Python 3.13 would refuse private authorities that the CLI and the edges take.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def _data_folder() -> Path:
    if sys.platform != "win32" and os.getuid() == 0:
        return Path("/var/lib/dsec")
    chosen = Path(os.environ.get("XDG_DATA_HOME", ""))
    return (chosen if chosen.is_absolute() else Path.home() / ".local" / "share") / "dsec"


def _read_client_env() -> dict[str, str]:
    try:
        words = shlex.split((_data_folder() / "client.env").read_text(), comments=True)
    except (OSError, RuntimeError, ValueError):
        # No daemon of this user's has run here. The first request will say what to do.
        return {}
    return {name: value for name, _, value in (word.partition("=") for word in words)}


def _parse_url(text: str) -> str:
    try:
        url = URL(text)
        if url.scheme in ("http", "https") and url.host:
            return str(url.origin()) + url.raw_path.rstrip("/")
    except ValueError:
        pass
    raise invalid("url", f"expected a URL such as {_DEFAULT_URL}, got {text!r}")


def _parse_urls(written: str | Sequence[str]) -> tuple[str, ...]:
    text = written if isinstance(written, str) else ",".join(written)
    urls = tuple(_parse_url(it.strip()) for it in text.split(",") if it.strip())
    if not urls:
        raise invalid("url", "expected at least one")
    return urls


def _read_authorities(file: str | os.PathLike[str]) -> str:
    try:
        text = Path(file).read_bytes().decode("ascii", errors="ignore")
        tls_context(text or "empty")
    except ssl.SSLError:
        raise invalid("ca_file", f"expected certificates in PEM in {file}") from None
    except OSError as error:
        raise invalid("ca_file", f"cannot read {file}: {error.strerror}") from None
    return text


def find_settings(
    url: str | Sequence[str] | None,
    api_key: str | None,
    ca_file: str | os.PathLike[str] | None,
    retry_s: float,
    max_connections: int | None,
) -> Settings:
    if not (isinstance(retry_s, int | float) and retry_s >= 0):
        raise invalid("retry_s", "expected 0 or more seconds")
    if not (max_connections is None or (isinstance(max_connections, int) and max_connections >= 4)):
        raise invalid("max_connections", "expected a whole number, 4 or more")
    if url is None:
        url = os.environ.get("DSEC_URL") or None
    if api_key is None:
        api_key = os.environ.get("DSEC_API_KEY") or None
    # Both or neither, so that the local daemon's key is never sent to another address.
    if url is None and api_key is None:
        local = _read_client_env()
        url, api_key = local.get("DSEC_URL"), local.get("DSEC_API_KEY")
    if api_key is not None:
        api_key = api_key.strip()
        if re.search("[^ -~]", api_key):
            raise invalid("api_key", "expected printable ASCII")
    ca_file = ca_file or os.environ.get("DSEC_CA_FILE")
    return Settings(
        urls=_parse_urls(_DEFAULT_URL if url is None else url),
        api_key=api_key,
        authorities=_read_authorities(ca_file) if ca_file else None,
        retry_s=retry_s,
        max_connections=max_connections,
    )
