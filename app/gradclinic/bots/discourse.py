"""Discourse: its posts as the bot's, and its API as a `Forum`."""

import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import AwareDatetime, BaseModel

from gradclinic.bots.forum import HELD, QuotaError, RateLimitedError, RefusedError, UnavailableError
from gradclinic.bots.http import ForumClient
from gradclinic.bots.post import LONG_AGO, WHOLE_THREAD, Post, Site
from gradclinic.bots.settings import DiscourseSettings

REGULAR_POST = 1
PAGE_POSTS = 20
LATEST_THREAD_POSTS = 100
# An edit to an old question must not bring it back to the top of the forum.
UNASKED_WITHIN = timedelta(days=1)
# A longer wait for an edit or a deletion is its daily quota, which holds back nothing else.
LONGEST_GENERAL_WAIT_S = 60

_POST_EVENTS = ("post_created", "post_edited", "post_recovered", "post_destroyed")


class _Post(BaseModel):
    id: int
    topic_id: int
    post_number: int = 1
    post_type: int = REGULAR_POST
    reply_to_post_number: int | None = None
    raw: str | None = None
    username: str | None = None
    user_id: int | None = None
    created_at: AwareDatetime = LONG_AGO
    updated_at: AwareDatetime = LONG_AGO
    hidden: bool = False
    deleted_at: str | None = None
    user_deleted: bool = False
    # A webhook has both of these, and the list of latest posts has the category and no messages.
    category_id: int | None = None
    topic_archetype: str = "regular"

    @property
    def is_public(self) -> bool:
        is_regular = self.post_type == REGULAR_POST and self.topic_archetype == "regular"
        return is_regular and not self.hidden

    def as_post(self, listed: Collection[int], category: int | None = None) -> Post:
        post = Post(
            id=str(self.id),
            thread=str(self.topic_id),
            text=self.raw or "",
            author=(self.username or "").lower(),
            by_a_bot=self.user_id is not None and self.user_id <= 0,
            number=self.post_number,
            replies_to=self.reply_to_post_number or 1,
            category=self.category_id or category,
            created_at=self.created_at,
            updated_at=self.updated_at,
        )
        if self.deleted_at or self.user_deleted:
            return post.without_content("deleted")
        is_open = self.is_public and post.category in listed
        return post if is_open else post.without_content("excluded")


class _Id(BaseModel):
    id: int


class _PostEvent(BaseModel):
    post: _Post


class _TopicEvent(BaseModel):
    topic: _Id


class _Stream(BaseModel):
    posts: list[_Post]
    stream: list[int] = []


class _Topic(BaseModel):
    post_stream: _Stream
    category_id: int | None = None
    archetype: str = "regular"

    def place(self, post: _Post) -> _Post:
        """A post by itself does not say where its topic is now."""
        update = {"category_id": self.category_id, "topic_archetype": self.archetype}
        return post.model_copy(update=update)


class _Latest(BaseModel):
    latest_posts: list[_Post]


class _HeldPost(BaseModel):
    raw_text: str


class _Held(BaseModel):
    pending_posts: list[_HeldPost]


class _Created(BaseModel):
    id: int | None = None
    action: str = ""


class _Upload(BaseModel):
    short_url: str


def read_webhook(event: str, body: bytes, categories: Collection[int]) -> Post | None:
    """Raises pydantic's `ValidationError` if the body does not fit the event."""
    if event == "topic_destroyed":
        topic = _TopicEvent.model_validate_json(body).topic
        return Post(id=WHOLE_THREAD, thread=str(topic.id), state="deleted")
    if event not in _POST_EVENTS:
        return None
    post = _PostEvent.model_validate_json(body).post.as_post(categories)
    return post.without_content("deleted") if event == "post_destroyed" else post


class Discourse:
    site: Site = "discourse"

    def __init__(self, settings: DiscourseSettings) -> None:
        self.username = settings.username
        self._settings = settings
        secret = settings.api_key or settings.user_api_key
        assert secret, "the settings require one"
        key = secret.get_secret_value()
        headers = (
            {"Api-Key": key, "Api-Username": settings.username}
            if settings.api_key
            else {"User-Api-Key": key}
        )
        self.client = ForumClient(settings.url, headers | {"Accept": "application/json"}, key)
        self._quota_ends_at: dict[str, float] = {}

    def welcomes_unasked_reply(self, post: Post) -> bool:
        return (
            post.category in self._settings.unasked_categories
            and post.number == 1
            and datetime.now(UTC) - post.created_at < UNASKED_WITHIN
        )

    async def read_latest(self, before: int | None = None) -> list[Post]:
        """The site's newest posts, newest first."""
        query = {"before": before} if before else {}
        latest = await self.client.fetch(_Latest, "GET", "/posts.json", params=query)
        return [post.as_post(self._settings.categories) for post in latest.latest_posts]

    async def read_post(self, known: Post) -> Post:
        return (await self.read_posts([known]))[0]

    async def read_posts(self, posts: Sequence[Post]) -> list[Post]:
        topics: dict[int, _Topic] = {}
        return [await self._read_again(known, topics) for known in posts]

    async def read_thread(self, post: Post) -> list[Post]:
        topic = await self._read_topic(f"/t/{post.thread}.json")
        first_page = topic.post_stream
        found = list(first_page.posts)
        read_ids = {each.id for each in found}
        rest = [each for each in first_page.stream[-LATEST_THREAD_POSTS:] if each not in read_ids]
        for start in range(0, len(rest), PAGE_POSTS):
            query = {"post_ids[]": rest[start : start + PAGE_POSTS]}
            page = await self._read_topic(f"/t/{post.thread}/posts.json", **query)
            found += page.post_stream.posts
        if all(each.post_number != post.replies_to for each in found):
            with suppress(RefusedError):  # Deleted, or not for the bot's eyes.
                path = f"/posts/by_number/{post.thread}/{post.replies_to}.json"
                found.append(await self.client.fetch(_Post, "GET", path))

        posts = []
        for each in sorted(found, key=lambda each: each.post_number):
            known = topic.place(each).as_post(self._settings.categories, post.category)
            # `include_raw` is not in the published API, so a site may not honour it.
            lacks_text = known.is_open and each.raw is None
            posts.append(
                await self._read_again(known, {each.topic_id: topic}) if lacks_text else known
            )
        return posts

    async def read_held_replies(self) -> list[str]:
        try:
            held = await self.client.fetch(_Held, "GET", f"/posts/{self.username}/pending.json")
        except RefusedError:
            return []
        return [post.raw_text for post in held.pending_posts]

    async def upload(self, png: bytes) -> str | None:
        try:
            upload = await self.client.fetch(
                _Upload,
                "POST",
                "/uploads.json",
                # Older sites know `upload_type` as `type`.
                data={"upload_type": "composer", "type": "composer", "synchronous": "true"},
                files={"file": ("memory.png", png, "image/png")},
            )
        except (RefusedError, UnavailableError):
            return None  # The answer is worth more than its picture.
        return upload.short_url

    async def create_reply(self, to: Post, text: str) -> str:
        body = {"topic_id": int(to.thread), "reply_to_post_number": to.number, "raw": text}
        created = await self.client.fetch(_Created, "POST", "/posts.json", json=body)
        if created.action == "enqueued":
            return HELD
        if created.id is None:
            raise UnavailableError("POST /posts.json got an answer that names no post")
        return str(created.id)

    async def edit_reply(self, to: Post, reply_id: str, text: str) -> None:
        # No `edit_reason`: it would keep the old text as a revision even for a quick edit.
        await self._change("edit", "PUT", reply_id, json={"post": {"raw": text}})

    async def delete_reply(self, to: Post, reply_id: str) -> None:
        await self._change("deletion", "DELETE", reply_id)

    async def _change(self, kind: str, method: str, reply_id: str, **arguments: Any) -> None:
        if (wait_s := self._quota_ends_at.get(kind, 0) - time.time()) > 0:
            raise QuotaError(kind, wait_s)
        try:
            await self.client.send(method, f"/posts/{reply_id}.json", **arguments)
        except RateLimitedError as limit:
            if limit.wait_s <= LONGEST_GENERAL_WAIT_S:
                raise
            self._quota_ends_at[kind] = time.time() + limit.wait_s
            raise QuotaError(kind, limit.wait_s) from None

    async def _read_again(self, known: Post, topics: dict[int, _Topic]) -> Post:
        """`topics` holds those that were just read, and gains this post's."""
        try:
            found = await self.client.fetch(_Post, "GET", f"/posts/{known.id}.json")
            if found.topic_id not in topics:
                topics[found.topic_id] = await self._read_topic(f"/t/{found.topic_id}.json")
        except RefusedError as refusal:
            if refusal.is_gone or refusal.status == 403:
                return known.without_content("deleted")
            raise
        post = (
            topics[found.topic_id].place(found).as_post(self._settings.categories, known.category)
        )
        # One that was moved out of sight has to reach the cases of the thread that it left.
        update = {"thread": known.thread, "number": known.number}
        return post if post.is_open else post.model_copy(update=update)

    async def _read_topic(self, path: str, **query: Any) -> _Topic:
        return await self.client.fetch(_Topic, "GET", path, params=query | {"include_raw": "true"})
