"""A post on any forum, as the bot last heard of it."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

Site = Literal["discourse", "github"]

LONG_AGO = datetime.fromtimestamp(0, UTC)
# As a post's id: every post of a thread that was deleted.
WHOLE_THREAD = "*"


class Post(BaseModel):
    """Stored in the outbox and in cases, across releases: a new field needs a default."""

    model_config = ConfigDict(frozen=True)

    id: str
    thread: str
    state: Literal["open", "excluded", "deleted"] = "open"
    """`excluded` is private, hidden or not in a listed place. Only an `open` post has a text."""
    text: str = Field(default="", repr=False)
    author: str = ""
    """In lower case."""
    by_a_bot: bool = False
    number: int = 1
    """Orders the posts of a thread. The opening post has 1."""
    replies_to: int = 1
    category: int | None = None
    repository: str | None = None
    """On GitHub, its name when this was heard. The one in `thread` stays through a rename."""
    created_at: AwareDatetime = LONG_AGO
    updated_at: AwareDatetime = LONG_AGO
    opening: "Post | None" = None
    """The thread's opening post, where a webhook brings it along."""

    @property
    def is_open(self) -> bool:
        return self.state == "open"

    def without_content(self, state: Literal["excluded", "deleted"]) -> "Post":
        return self.model_copy(update={"state": state, "text": "", "author": "", "opening": None})
