"""The listed GitHub repositories, known by their ids, so that a rename loses none of them."""

from collections.abc import Collection
from typing import Any

from redis.asyncio import Redis

from gradclinic_worker.jobs.connection import key

_IDS_BY_LISTED_NAME = key("bot", "github", "repository-ids")
_THREAD_NAMES_BY_ID = key("bot", "github", "repository-names")


class Repositories:
    def __init__(self, redis: Redis, listed: Collection[str]) -> None:
        self.listed = listed
        self._redis: Any = redis

    async def thread_name(self, repository_id: int | None, name: str) -> str | None:
        """Its threads keep the name that it had first. None if it is not listed."""
        if repository_id is None:
            return name if name in self.listed else None
        own_id = str(repository_id).encode()
        if name in self.listed:
            await self._redis.hsetnx(_IDS_BY_LISTED_NAME, name, own_id)
        else:
            ids = await self._redis.hgetall(_IDS_BY_LISTED_NAME)
            if all(ids.get(listed.encode()) != own_id for listed in self.listed):
                return None
        names = await self._redis.hgetall(_THREAD_NAMES_BY_ID)
        if own_id not in names:
            # A new repository may take the name that a renamed one left.
            names[own_id] = own_id if name.encode() in names.values() else name.encode()
            await self._redis.hsetnx(_THREAD_NAMES_BY_ID, own_id, names[own_id])
        return str(names[own_id].decode())
