"""How each answer of a forum is understood."""

import asyncio
import time
from email.utils import formatdate

import pytest

from gradclinic.bots.forum import RateLimitedError, RefusedError, UnavailableError
from gradclinic.bots.http import ForumClient
from tests.bots.github_site import TOKEN, GitHubSite
from tests.bots.stand_in import Answer


@pytest.fixture(scope="module")
def site():
    with GitHubSite() as site:
        yield site


def fetch(site, answer):
    async def run():
        client = ForumClient(site.url, {}, "the-key")
        try:
            return await client.fetch(dict, "GET", "/user")
        finally:
            await client.close()

    site.fail("GET", "/user", answer)
    return asyncio.run(run())


@pytest.mark.parametrize(
    ("answer", "wait_s"),
    [
        (Answer(429, "Slow down", {"Retry-After": "7"}), 7),
        (Answer(503, "", {"Retry-After": "0"}), 1),
        (Answer(429, {"errors": ["Wait."], "extras": {"wait_seconds": 12}}), 12),
        (Answer(429, "", {"Retry-After": "soon"}), 60),
        (Answer(429, "", {"Retry-After": "nan"}), 1),
        (Answer(403, {"message": "You have exceeded a secondary rate limit."}), 60),
        (Answer(422, {"message": "Validation Failed", "errors": [{"code": "abuse"}]}), 60),
        (Answer(422, {"errors": [{"message": "was submitted too quickly"}]}), 60),
    ],
)
def test_a_rate_limit_says_how_long_to_wait(site, answer, wait_s):
    with pytest.raises(RateLimitedError) as limit:
        fetch(site, answer)
    assert limit.value.wait_s == wait_s


def test_a_wait_may_be_given_as_a_time(site):
    end = int(time.time()) + 3600
    for headers in (
        {"Retry-After": formatdate(end, usegmt=True)},
        {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(end)},
    ):
        with pytest.raises(RateLimitedError) as limit:
            fetch(site, Answer(403, {}, headers))
        assert end - time.time() <= limit.value.wait_s <= 3600


@pytest.mark.parametrize("answer", [Answer(500), Answer(200, "<html>"), lambda handle: None])
def test_no_usable_answer_is_an_outage(site, answer):
    with pytest.raises(UnavailableError):
        fetch(site, answer)


@pytest.mark.parametrize(
    ("answer", "ending"),
    [
        (Answer(422, {"errors": [{"message": "Body is too long"}]}), "422 Body is too long"),
        (Answer(403, {"message": "Locked"}, {"x-ratelimit-remaining": "9"}), "403 Locked"),
        (Answer(401, {"errors": ["the-key is wrong"]}), "401 ... is wrong"),
        (Answer(404, "<html>"), "404"),
        (Answer(301, "", {"Location": "/moved"}), "set the address that it leads to"),
    ],
)
def test_a_refusal_gives_its_reason_and_never_the_key(site, answer, ending):
    with pytest.raises(RefusedError) as refusal:
        fetch(site, answer)
    assert str(refusal.value).endswith(ending)
    assert not site.seen("GET", "/moved")


def test_a_limit_that_states_no_time_doubles_the_wait_though_reads_succeed(site):
    async def run():
        client, waits_s = ForumClient(site.url, {"Authorization": f"Bearer {TOKEN}"}, TOKEN), []
        site.fail("POST", "/user", *[Answer(429)] * 3, Answer(200), Answer(429))
        for _ in range(5):
            await client.send("GET", "/user")
            try:
                await client.send("POST", "/user")
            except RateLimitedError as limit:
                waits_s.append(limit.wait_s)
        await client.close()
        return waits_s

    assert asyncio.run(run()) == [60, 120, 240, 60]


def test_a_rename_is_followed_with_its_body_but_to_no_other_site(site):
    async def post_to(location):
        client = ForumClient(site.url, {}, "the-key", follows_renames=True)
        site.fail("POST", "/old", Answer(301, "", {"Location": location}))
        try:
            await client.send("POST", "/old", json="the reply")
        finally:
            await client.close()

    site.fail("POST", "/new", Answer(201))
    asyncio.run(post_to(f"{site.url}/new"))
    assert site.seen("POST", "/new", holding="the reply")

    with GitHubSite() as other, pytest.raises(RefusedError):
        asyncio.run(post_to(f"{other.url}/new"))
    assert other.requests == []
