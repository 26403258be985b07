"""GitHub: issues and their comments as the bot's posts, and its API as a `Forum`.

A thread is `OWNER/NAME#NUMBER`, and a rename does not change it (see repositories.py). That is also
the id of the issue itself; a comment has its own.
"""

import asyncio
import logging
import time

from pydantic import AwareDatetime, BaseModel
from redis import RedisError

from gradclinic.bots.forum import ForumError, RateLimitedError, RefusedError
from gradclinic.bots.http import ForumClient
from gradclinic.bots.post import LONG_AGO, WHOLE_THREAD, Post, Site
from gradclinic.bots.repositories import Repositories
from gradclinic.bots.settings import GitHubSettings

PAGE_COMMENTS = 100
MAX_PAGES = 25
# What GitHub asks for, to stay clear of its secondary rate limits.
BETWEEN_WRITES_S = 1.0

_ACTIONS = {
    "issues": ("opened", "edited", "deleted", "transferred"),
    "issue_comment": ("created", "edited", "deleted"),
}

log = logging.getLogger(__name__)


class _User(BaseModel):
    login: str
    type: str = "User"


class _Writing(BaseModel):
    body: str | None = None
    user: _User | None = None
    created_at: AwareDatetime = LONG_AGO
    updated_at: AwareDatetime = LONG_AGO

    def _as_post(self, post_id: str, place: Post, number: int) -> Post:
        author = self.user.login.lower() if self.user else ""
        return Post(
            id=post_id,
            thread=place.thread,
            repository=place.repository,
            text=self.body or "",
            author=author,
            by_a_bot=author.endswith("[bot]") or bool(self.user and self.user.type == "Bot"),
            number=number,
            created_at=self.created_at,
            updated_at=self.updated_at,
        )


class _Issue(_Writing):
    number: int
    pull_request: object = None

    def as_post(self, place: Post) -> Post:
        return self._as_post(place.thread, place, 1)


class _Comment(_Writing):
    id: int

    def as_post(self, place: Post) -> Post:
        return self._as_post(str(self.id), place, 1 + self.id)


class _Repository(BaseModel):
    id: int | None = None
    full_name: str


class _Event(BaseModel):
    action: str
    repository: _Repository
    issue: _Issue
    comment: _Comment | None = None


async def read_webhook(event: str, body: bytes, repositories: Repositories) -> Post | None:
    """Raises pydantic's `ValidationError` if the body does not fit the event."""
    if event not in _ACTIONS:
        return None
    told = _Event.model_validate_json(body)
    if told.issue.pull_request is not None or told.action not in _ACTIONS[event]:
        return None
    name = told.repository.full_name.lower()
    thread_name = await repositories.thread_name(told.repository.id, name)
    if thread_name is None:
        log.warning(
            "a webhook came from a repository that is not listed", extra={"repository": name}
        )
        return None
    place = Post(id=WHOLE_THREAD, thread=f"{thread_name}#{told.issue.number}", repository=name)
    issue = told.issue.as_post(place)
    if told.comment is None:
        has_left = told.action in ("deleted", "transferred")
        return place.without_content("deleted") if has_left else issue
    comment = told.comment.as_post(place).model_copy(update={"opening": issue})
    return comment.without_content("deleted") if told.action == "deleted" else comment


class GitHub:
    site: Site = "github"

    def __init__(self, settings: GitHubSettings) -> None:
        self.username = settings.username
        token = settings.token.get_secret_value()
        headers = {"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"}
        self.client = ForumClient(settings.api_url, headers, token, follows_renames=True)
        self._next_write_at = 0.0

    async def look_up(self, repositories: Repositories) -> None:
        """Learn each one's id, in case it is renamed before its next webhook, or was already."""
        for name in sorted(repositories.listed):
            try:
                found = await self.client.fetch(_Repository, "GET", f"/repos/{name}")
                await repositories.thread_name(found.id, name)
            except (ForumError, RedisError) as error:
                log.warning("a repository was not looked up", extra={"reason": str(error)})
                if isinstance(error, RateLimitedError):
                    return

    def welcomes_unasked_reply(self, post: Post) -> bool:
        return False

    async def read_post(self, known: Post) -> Post:
        try:
            if known.id == known.thread:
                issue = await self.client.fetch(_Issue, "GET", _issue_path(known))
                return issue.as_post(known)
            comment = await self.client.fetch(_Comment, "GET", _comment_path(known, known.id))
        except RefusedError as refusal:
            if refusal.is_gone:
                return known.without_content("deleted")
            raise
        return comment.as_post(known).model_copy(update={"opening": known.opening})

    async def read_thread(self, post: Post) -> list[Post]:
        posts = [post.opening] if post.opening else []
        path = f"{_issue_path(post)}/comments"
        for page in range(1, MAX_PAGES + 1):
            query = {"per_page": PAGE_COMMENTS, "page": page}
            comments = await self.client.fetch(list[_Comment], "GET", path, params=query)
            posts += [comment.as_post(post) for comment in comments]
            if len(comments) < PAGE_COMMENTS:
                break
        return posts

    async def read_held_replies(self) -> list[str]:
        return []

    async def upload(self, png: bytes) -> str | None:
        return None

    async def create_reply(self, to: Post, text: str) -> str:
        await self._wait_to_write()
        path = f"{_issue_path(to)}/comments"
        return str((await self.client.fetch(_Comment, "POST", path, json={"body": text})).id)

    async def edit_reply(self, to: Post, reply_id: str, text: str) -> None:
        await self._wait_to_write()
        await self.client.send("PATCH", _comment_path(to, reply_id), json={"body": text})

    async def delete_reply(self, to: Post, reply_id: str) -> None:
        await self._wait_to_write()
        await self.client.send("DELETE", _comment_path(to, reply_id))

    async def _wait_to_write(self) -> None:
        await asyncio.sleep(self._next_write_at - time.monotonic())
        self._next_write_at = time.monotonic() + BETWEEN_WRITES_S


def _issues_path(post: Post) -> str:
    return f"/repos/{post.repository or post.thread.partition('#')[0]}/issues"


def _issue_path(post: Post) -> str:
    return f"{_issues_path(post)}/{post.thread.partition('#')[2]}"


def _comment_path(post: Post, comment_id: str) -> str:
    return f"{_issues_path(post)}/comments/{comment_id}"
