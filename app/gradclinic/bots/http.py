"""Requests to a forum, with every way of failing turned into a `ForumError`."""

import asyncio
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from importlib.metadata import version
from typing import Any, TypeVar

import httpx
from pydantic import TypeAdapter, ValidationError

from gradclinic.bots.forum import RateLimitedError, RefusedError, UnavailableError

TIMEOUT_S = 30
UNSTATED_WAIT_S = 60
LONGEST_WAIT_S = 24 * 3600
MAX_REASON_CHARS = 200
MAX_REDIRECTS = 3

T = TypeVar("T")


class ForumClient:
    def __init__(
        self,
        base_url: str,
        headers: Mapping[str, str],
        secret: str,
        *,
        follows_renames: bool = False,
    ) -> None:
        self._secret = secret
        self._follows_renames = follows_renames
        # By method: the reads before each new try would otherwise end the row.
        self._limits_in_a_row: Counter[str] = Counter()
        self._http = httpx.AsyncClient(
            base_url=base_url,
            headers={"User-Agent": f"gradclinic/{version('gradclinic')}", **headers},
            timeout=None,
            # A proxy named in the environment would look for the forum on its own machine.
            trust_env=httpx.URL(base_url).host not in ("localhost", "127.0.0.1", "::1"),
        )

    async def close(self) -> None:
        await self._http.aclose()

    async def fetch(self, shape: type[T], method: str, path: str, **arguments: Any) -> T:
        response = await self.send(method, path, **arguments)
        try:
            return TypeAdapter(shape).validate_json(response.content)
        except ValidationError:
            raise UnavailableError(f"{method} {path} got an answer that is not the API's") from None

    async def send(self, method: str, path: str, **arguments: Any) -> httpx.Response:
        request = f"{method} {path}"
        try:
            # For the whole exchange: httpx's own limits are for each read.
            async with asyncio.timeout(TIMEOUT_S):
                response = await self._exchange(method, path, **arguments)
        except (httpx.HTTPError, TimeoutError) as error:
            raise UnavailableError(f"{request} got no answer ({type(error).__name__})") from None
        if response.is_success:
            del self._limits_in_a_row[method]
            return response
        wait_s = _wait_asked_s(response)
        if wait_s is None and _is_a_limit(response):
            wait_s = UNSTATED_WAIT_S * 2 ** self._limits_in_a_row[method]
            self._limits_in_a_row[method] += 1
        if wait_s is not None:
            raise RateLimitedError(request, min(max(1, wait_s), LONGEST_WAIT_S))
        if response.is_server_error or response.status_code == 408:
            raise UnavailableError(f"{request} got {response.status_code}")
        reason = _reason(response).replace(self._secret, "...")[:MAX_REASON_CHARS]
        raise RefusedError(request, response.status_code, reason)

    async def _exchange(self, method: str, path: str, **arguments: Any) -> httpx.Response:
        # httpx would turn a redirected POST into a GET, and follow to any other site.
        response = await self._http.request(method, path, **arguments)
        for _ in range(MAX_REDIRECTS if self._follows_renames else 0):
            target, own = response.next_request, self._http.base_url
            if not target or (target.url.scheme, target.url.netloc) != (own.scheme, own.netloc):
                break
            response = await self._http.request(method, target.url, **arguments)
        return response


def _wait_asked_s(response: httpx.Response) -> float | None:
    headers, status = response.headers, response.status_code
    if status not in (403, 429, 503):
        return None
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    with suppress(KeyError, ValueError):
        if headers["x-ratelimit-remaining"] == "0":
            return float(headers["x-ratelimit-reset"]) - time.time()
    with suppress(KeyError, ValueError, TypeError):
        return float(response.json()["extras"]["wait_seconds"])
    return None


def _is_a_limit(response: httpx.Response) -> bool:
    """GitHub's secondary limits may say so in words alone, and some pass for invalid content."""
    status = response.status_code
    if status == 422:
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            if any(error.get("code") == "abuse" for error in response.json()["errors"]):
                return True
        return "submitted too quickly" in _reason(response)
    return status == 429 or (status in (403, 503) and "rate limit" in _reason(response).lower())


def _reason(response: httpx.Response) -> str:
    """The first complaint in either forum's JSON. A proxy's page is not worth showing."""
    if response.is_redirect:
        return "a redirect; set the address that it leads to"
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        body = response.json()
        complaint = (body.get("errors") or [body])[0]
        return " ".join((complaint if isinstance(complaint, str) else complaint["message"]).split())
    return ""
