"""Notices on their way from a webhook or a poll to the bot: one Redis stream for each forum."""

import time
from typing import Any

from redis.asyncio import Redis

from gradclinic.bots.post import Post, Site
from gradclinic_worker.jobs.connection import key
from gradclinic_worker.jobs.upkeep import ERASURES

# Reached only if webhooks keep coming while no bot runs. The oldest notices go first.
MAX_NOTICES = 10_000
BATCH = 50


class Outbox:
    def __init__(self, redis: Redis, site: Site) -> None:
        self._redis = redis
        self._key = key("bot", site, "outbox")

    async def add(self, post: Post) -> None:
        await self._redis.xadd(self._key, {"post": post.model_dump_json()}, maxlen=MAX_NOTICES)

    async def peek(self, wait_s: float) -> list[tuple[bytes, bytes]]:
        """The oldest notices, each an id and a post as JSON. They stay until they are removed."""
        block_ms = round(wait_s * 1000) or None
        streams: Any = await self._redis.xread({self._key: "0"}, BATCH, block_ms)
        return [(name, fields[b"post"]) for _, entries in streams for name, fields in entries]

    async def remove(self, notice_id: bytes) -> None:
        await self._redis.xdel(self._key, notice_id)
        await self._redis.zadd(ERASURES, {self._key: round(time.time() * 1000)})
