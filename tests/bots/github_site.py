"""A stand-in for GitHub's issues: the routes and the payloads that the bot meets."""

import copy
import itertools
from dataclasses import replace

from tests.bots.stand_in import BOT, Answer, StandIn, now

REPOSITORY = "Example/Models"
TOKEN = "github-token-51c7e09b3a"
_ISSUES = f"/repos/{REPOSITORY.lower()}/issues"
REPOSITORY_ID = 77


class GitHubSite(StandIn):
    site = "github"
    secret = "github-hook-a83f5d12"
    signature_header = "X-Hub-Signature-256"
    routes = (
        ("GET", rf"{_ISSUES}/(\d+)/comments", "_list"),
        ("POST", rf"{_ISSUES}/(\d+)/comments", "_create"),
        ("GET", rf"{_ISSUES}/comments/(\d+)", "_show"),
        ("PATCH", rf"{_ISSUES}/comments/(\d+)", "_update"),
        ("DELETE", rf"{_ISSUES}/comments/(\d+)", "_destroy"),
        ("GET", "/user", "_user"),
        ("GET", f"/repos/{REPOSITORY.lower()}", "_repository"),
    )

    def __init__(self):
        super().__init__()
        self.issues, self.comments = {}, {}
        self.name, self.token = REPOSITORY, TOKEN
        self._numbers, self._comment_ids = itertools.count(1), itertools.count(9001)

    def settings(self, **changes):
        values = {
            "API_URL": self.url,
            "TOKEN": TOKEN,
            "USERNAME": BOT,
            "WEBHOOK_SECRET": self.secret,
            "REPOSITORIES": REPOSITORY,
        }
        return {f"GRADCLINIC_GITHUB_{name}": v for name, v in (values | changes).items()}

    def announce(self, action, issue, comment=None):
        repository = issue.get("repository", {"id": REPOSITORY_ID, "full_name": self.name})
        payload = {"action": action, "issue": issue, "repository": repository}
        if comment:
            payload["comment"] = comment
        event = "issue_comment" if comment else "issues"
        return self.deliver({"X-GitHub-Event": event}, copy.deepcopy(payload))

    def open_issue(self, body, **fields):
        number = next(self._numbers)
        issue = _writing(body) | {"number": number}
        self.issues[number] = issue = issue | fields
        self.announce("opened", issue)
        return issue

    def write_comment(self, issue, body, author="asker"):
        comment = _writing(body, author) | {"id": next(self._comment_ids), "on": issue["number"]}
        self.comments[comment["id"]] = comment
        return comment

    def comment(self, issue, body, author="asker"):
        comment = self.write_comment(issue, body, author)
        self.announce("created", issue, comment)
        return comment

    def edit_issue(self, issue, body):
        issue.update(body=body, updated_at=now())
        self.announce("edited", issue)

    def delete_comment(self, comment):
        del self.comments[comment["id"]]
        self.announce("deleted", self.issues[comment["on"]], comment)

    def replies(self, issue):
        comments = self._on(issue["number"])
        return [comment["body"] for comment in comments if comment["user"]["login"] == BOT]

    def comments_path(self, issue):
        return f"{_ISSUES}/{issue['number']}/comments"

    def check_credentials(self, request):
        if request.headers["Authorization"] != f"Bearer {self.token}":
            return Answer(401, {"message": "Bad credentials"})
        return None

    def _route(self, request):
        """After a rename, the old name leads to an address with the id."""
        first, by_id = f"/repos/{REPOSITORY.lower()}", f"/repositories/{REPOSITORY_ID}"
        if self.name != REPOSITORY and request.path.startswith(first):
            location = {"Location": self.url + request.path.replace(first, by_id)}
            return Answer(301 if request.method == "GET" else 307, None, location)
        path = request.path.replace(by_id, first).replace(f"/repos/{self.name.lower()}", first)
        return super()._route(replace(request, path=path))

    def _on(self, number):
        return [each for each in list(self.comments.values()) if each["on"] == int(number)]

    def _list(self, request, number):
        size = min(int(request.query.get("per_page", [30])[0]), 100)
        start = (int(request.query.get("page", [1])[0]) - 1) * size
        return Answer(200, self._on(number)[start : start + size])

    def _create(self, request, number):
        return Answer(201, self.comment(self.issues[int(number)], request.json["body"], BOT))

    def _show(self, request, comment_id):
        comment = self.comments.get(int(comment_id))
        return Answer(200, comment) if comment else Answer(404, {"message": "Not Found"})

    def _update(self, request, comment_id):
        if (shown := self._show(request, comment_id)).status == 200:
            shown.body.update(body=request.json["body"], updated_at=now())
            self.announce("edited", self.issues[shown.body["on"]], shown.body)
        return shown

    def _destroy(self, request, comment_id):
        if (shown := self._show(request, comment_id)).status != 200:
            return shown
        self.delete_comment(shown.body)
        return Answer(204)

    def _user(self, request):
        return Answer(200, {"login": BOT})

    def _repository(self, request):
        return Answer(200, {"id": REPOSITORY_ID, "full_name": self.name})


def _writing(body, author="asker"):
    user = {"login": author, "type": "Bot" if author.endswith("[bot]") else "User"}
    return {"body": body, "user": user, "created_at": now(), "updated_at": now()}
