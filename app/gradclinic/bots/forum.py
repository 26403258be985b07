"""What the core asks of a forum, and how a forum can fail."""

from typing import Final, Protocol

from gradclinic.bots.post import Post, Site

# In place of a reply's id, while it waits for a moderator's approval.
HELD: Final = "held"


class ForumError(Exception):
    """Its message holds no secret and nothing from a post, so it may be logged."""


class UnavailableError(ForumError):
    """No usable answer came. The request may have taken effect all the same."""


class RateLimitedError(ForumError):
    def __init__(self, request: str, wait_s: float) -> None:
        super().__init__(f"{request} met a rate limit, for {wait_s:.0f} s")
        self.wait_s = wait_s


class QuotaError(ForumError):
    """One kind of request is used up for now, and the others may go on."""

    def __init__(self, kind: str, wait_s: float) -> None:
        super().__init__(f"no {kind} is left for {wait_s:.0f} s")
        self.wait_s = wait_s


class RefusedError(ForumError):
    def __init__(self, request: str, status: int, reason: str) -> None:
        super().__init__(f"{request} got {status} {reason}".strip())
        self.status = status

    @property
    def is_gone(self) -> bool:
        return self.status in (404, 410)

    @property
    def dislikes_the_text(self) -> bool:
        return self.status in (413, 422)


class Forum(Protocol):
    """Each method may raise a `ForumError`."""

    site: Site
    username: str

    def welcomes_unasked_reply(self, post: Post) -> bool: ...

    async def read_post(self, known: Post) -> Post:
        """The post as it is now."""

    async def read_thread(self, post: Post) -> list[Post]:
        """The posts around this one, in order: of a long thread, a part."""

    async def read_held_replies(self) -> list[str]:
        """The texts of the bot's replies that wait for approval."""

    async def upload(self, png: bytes) -> str | None:
        """The address to show the picture by, or None if the forum will not keep it."""

    async def create_reply(self, to: Post, text: str) -> str:
        """The reply's id, or `HELD`."""

    async def edit_reply(self, to: Post, reply_id: str, text: str) -> None: ...

    async def delete_reply(self, to: Post, reply_id: str) -> None: ...
