"""How every process reaches Redis."""

from importlib.resources import files
from typing import Any

import redis
import redis.asyncio
from redis.asyncio.retry import Retry as AsyncRetry
from redis.backoff import NoBackoff
from redis.retry import Retry

SCRIPT = "".join((files(__package__) / name).read_text() for name in ("keeping.lua", "jobs.lua"))
TIMEOUT_S = 5

_OPTIONS: dict[str, Any] = {
    "socket_timeout": TIMEOUT_S,
    "socket_connect_timeout": TIMEOUT_S,
}
# Whatever the URL asks for: the shape of the answers depends on it.
_ANSWERS: dict[str, Any] = {"protocol": 2}
# One immediate retry replaces a connection that a restart left dead. Callers handle outages.
_RETRY: dict[str, Any] = {
    "backoff": NoBackoff(),
    "retries": 1,
    "supported_errors": (redis.ConnectionError,),
}


def key(*parts: str) -> str:
    return ":".join(("gradclinic", *parts))


def parts_of(url: str) -> dict[str, Any]:
    return dict(redis.connection.parse_url(url))  # type: ignore[no-untyped-call]


def connect(url: str) -> redis.Redis:
    options = _OPTIONS | parts_of(url) | _ANSWERS
    return redis.Redis.from_pool(redis.ConnectionPool(retry=Retry(**_RETRY), **options))


def connect_async(url: str) -> redis.asyncio.Redis:
    options = {"max_connections": 64, **_OPTIONS, **redis.asyncio.connection.parse_url(url)}
    pool = redis.asyncio.BlockingConnectionPool(
        timeout=TIMEOUT_S, retry=AsyncRetry(**_RETRY), **options | _ANSWERS
    )
    return redis.asyncio.Redis.from_pool(pool)
