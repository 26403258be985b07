"""`gradclinic bot` by itself: no webhook, no API, and the key of an ordinary user."""

import signal
from contextlib import contextmanager

import pytest

from tests.bots.discourse_site import USER_API_KEY, DiscourseSite
from tests.bots.helpers import printing, reply_to
from tests.bots.stand_in import Answer
from tests.service.running import Command, still_alive, wait_until


def polled(site, **settings):
    own = {"API_KEY": "", "USER_API_KEY": USER_API_KEY, "WEBHOOK_SECRET": "", "POLL_S": "0.1"}
    return site.settings(**own) | {f"GRADCLINIC_{name}": v for name, v in settings.items()}


def bury(site, count=60):
    for _ in range(count):
        site.write("Another question altogether.", author="bystander")


@contextmanager
def bot_stopped(command):
    """Its supervisor starts it again after the block. The worker stays, which saves seconds."""
    bot = command.part("bot")
    command.process.send_signal(signal.SIGSTOP)
    try:
        bot.terminate()
        wait_until(lambda: not still_alive([bot]), "the bot to stop")
        yield
    finally:
        command.process.send_signal(signal.SIGCONT)


@pytest.fixture(scope="module")
def site():
    with DiscourseSite() as site:
        yield site


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return tmp_path_factory.mktemp("polling")


@pytest.fixture(scope="module")
def before_the_start(site):
    """A question that is beyond the first poll, and one that is within it."""
    history = site.write(printing("history"))
    bury(site)
    site.fail("GET", r"/posts\.json", Answer(200, "<html>Maintenance</html>"))
    return history, site.write(printing("first"))


@pytest.fixture(scope="module")
def bot(site, data, before_the_start):
    settings = polled(site, BOT_RUNS_PER_HOUR="3", PUBLIC_URL="https://clinic.example")
    with Command("bot", "--data", data, "--workers", 1, env=settings) as bot:
        reply_to(site, before_the_start[1])
        yield bot
        assert USER_API_KEY not in bot.log
        assert bot.stop() == 0


def test_it_answers_edits_withdraws_and_catches_up_after_a_restart(site, bot, before_the_start):
    history, post = before_the_start
    assert "Full report" not in reply_to(site, post, "first")
    bury(site)
    site.edit(post, printing("second"))
    reply_to(site, post, "second")

    with bot_stopped(bot):
        missed = site.write(printing("missed"))
        bury(site)
    reply_to(site, missed)
    site.delete(post)
    wait_until(lambda: not site.replies(post), "the withdrawal")

    site.move(missed, topic_archetype="private_message", category_id=None)
    wait_until(lambda: not site.replies(missed), "the withdrawal from the private topic")

    over_the_limit = site.write(printing("fourth"))
    reply_to(site, site.write(printing("unaffected"), author="other"))
    assert "the author has no run left" in bot.log
    assert [len(site.attempts(each)) for each in (history, post, over_the_limit)] == [0, 2, 0]


def test_a_dry_run_only_prints_and_a_standby_then_answers_for_real(site, bot, data):
    settings = polled(site, REDIS_URL=f"unix://{data}/redis/redis.sock", BOT_RUNS_PER_HOUR="3")
    with bot_stopped(bot):
        bury(site)
        post = site.write(printing("rehearsed"), author="rehearser")
        earlier = len(site.requests)
        with Command("bot", "--dry-run", env=settings) as rehearsal:
            heading = f"=== Would post a reply to post {post['id']}"
            wait_until(lambda: f"answers {post['id']} -->" in rehearsal.log, "the printed reply")
            assert heading in rehearsal.log
            assert "\nrehearsed\n" in rehearsal.log

            with Command("bot", env=settings) as standby:
                wait_until(lambda: "waiting for another bot" in standby.log, "the standby")
                assert {request.method for request in site.requests[earlier:]} == {"GET"}
                assert rehearsal.stop() == 0
                reply_to(site, post, "rehearsed")
