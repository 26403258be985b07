"""The same core behind GitHub's issues."""

import re
from itertools import pairwise

from tests.bots.conftest import PUBLIC_URL
from tests.bots.helpers import LEAK, job_in, printing, question, reply_to
from tests.bots.stand_in import BOT, Answer


def test_an_issue_gets_a_finding_with_a_picture_from_the_service(github, http, settle):
    issue = github.open_issue(question(LEAK).replace("\n", "\r\n"))
    reply = reply_to(github, issue, "`graph-retained`")
    (path,) = re.findall(rf"!\[.*\]\({PUBLIC_URL}(.*)\)", reply)
    picture = http.get(path)
    assert (picture.headers["content-type"], picture.content[:4]) == ("image/png", b"\x89PNG")

    github.announce("opened", issue)
    settle()
    assert github.replies(issue) == [reply]

    github.announce("deleted", issue)
    settle()
    assert http.get(path).status_code == 404


def test_a_comment_is_about_the_issue_and_the_reply_follows_both(github, http, settle):
    issue = github.open_issue(printing("first", mention=False))
    comment = github.comment(issue, f"@{BOT} what do you make of this?", "maintainer")
    reply_to(github, issue, "first")

    github.edit_issue(issue, printing("second", mention=False))
    job = job_in(reply_to(github, issue, "second"))

    github.delete_comment(comment)
    github.announce("created", issue, comment)  # A redelivery.
    settle()
    assert github.replies(issue) == []
    assert http.get(f"/v1/jobs/{job}").status_code == 404


def test_a_secondary_limit_and_a_lost_answer_give_one_comment_in_a_long_issue(github, settle):
    issue = github.open_issue(None)
    for _ in range(150):
        github.write_comment(issue, "+1", "bystander")
    path = github.comments_path(issue)
    limit = Answer(403, {"message": "A secondary rate limit."}, {"retry-after": "2"})
    github.fail("POST", path, limit, lambda handle: handle() and None)
    github.comment(issue, printing("persistent"))
    settle()

    ((first, second),) = pairwise(github.seen("POST", path))
    assert second.time_s - first.time_s >= 2
    assert len(github.replies(issue)) == 1


def test_it_ignores_other_repositories_pull_requests_bots_and_itself(github, service, settle):
    settle()
    requests = len(github.requests)
    github.open_issue(printing("elsewhere"), repository={"id": 78, "full_name": "example/other"})
    github.open_issue(printing("a change"), pull_request={"url": ""})
    issue = github.open_issue("Nothing to run here.")
    for author in ("builder[bot]", BOT):
        github.comment(issue, printing("echo"), author)
    settle()
    assert len(github.requests) == requests
    assert "example/other" in service.log


def test_a_renamed_repository_keeps_its_cases(github, http, monkeypatch, settle):
    edited, deleted = (github.open_issue(printing("before", mention=is_own)) for is_own in (1, 0))
    comment = github.comment(deleted, f"@{BOT} please")
    job = job_in(reply_to(github, deleted))
    reply_to(github, edited)
    monkeypatch.setattr(github, "name", "Example/Networks")

    github.edit_issue(edited, printing("after"))
    github.delete_comment(comment)

    reply_to(github, edited, "after")
    settle()
    assert github.replies(deleted) == []
    assert http.get(f"/v1/jobs/{job}").status_code == 404


def test_a_removed_secret_stays_in_no_version_of_a_comment(github):
    issue = github.open_issue(printing("hf_s3cr3t"))
    reply_to(github, issue, "hf_s3cr3t")
    (first,) = (id for id, comment in github.comments.items() if comment["on"] == issue["number"])

    github.edit_issue(issue, printing("redacted"))

    reply_to(github, issue, "redacted")
    assert first not in github.comments
