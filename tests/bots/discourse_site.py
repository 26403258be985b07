"""A stand-in for Discourse: the routes, the payloads and the habits that the bot meets."""

import hashlib
import itertools
from email import message_from_bytes

from tests.bots.stand_in import BOT, Answer, StandIn, now

LISTED, UNASKED, UNLISTED = 5, 6, 9
API_KEY = "admin-key-3f9c2a71d05e"
USER_API_KEY = "user-key-8b41e6c0a97d"
_ONLY_IN_WEBHOOKS = ("category_id", "topic_archetype")


def refusal(message):
    return Answer(422, {"action": "create_post", "errors": [message]})


class DiscourseSite(StandIn):
    site = "discourse"
    secret = "discourse-hook-6d20c4f1"
    signature_header = "X-Discourse-Event-Signature"
    routes = (
        ("GET", r"/posts\.json", "_latest"),
        ("POST", r"/posts\.json", "_create"),
        ("GET", r"/posts/(\d+)\.json", "_show"),
        ("PUT", r"/posts/(\d+)\.json", "_update"),
        ("DELETE", r"/posts/(\d+)\.json", "_destroy"),
        ("GET", r"/posts/by_number/(\d+)/(\d+)\.json", "_by_number"),
        ("GET", rf"/posts/{BOT}/pending\.json", "_pending"),
        ("GET", r"/t/(\d+)(?:/posts)?\.json", "_topic"),
        ("POST", r"/uploads\.json", "_upload"),
        ("GET", r"/session/current\.json", "_session"),
        ("GET", r"/c/(\d+)/show\.json", "_category"),
    )

    def __init__(self):
        super().__init__()
        self.posts, self.uploads = {}, {}
        self.pending = []
        self.moderated_topics = set()
        self.trust_level = 2
        self._post_ids, self._topic_ids = itertools.count(101), itertools.count(11)

    def settings(self, **changes):
        values = {
            "URL": self.url,
            "API_KEY": API_KEY,
            "USERNAME": BOT,
            "WEBHOOK_SECRET": self.secret,
            "CATEGORIES": f"{LISTED},{UNASKED}",
            "UNASKED_CATEGORIES": str(UNASKED),
        }
        return {f"GRADCLINIC_DISCOURSE_{name}": v for name, v in (values | changes).items()}

    def write(self, raw, *, under=None, replying_to=None, author="asker", **fields):
        """Store a post, in a new topic or in that of `under`, and tell nobody."""
        with self._lock:
            under = under or replying_to
            topic = {"topic_id": next(self._topic_ids), "category_id": LISTED}
            topic["topic_archetype"] = "regular"
            if under:
                topic = {name: under[name] for name in topic}
            parent_number = replying_to and replying_to["post_number"]
            post = topic | {
                "id": next(self._post_ids),
                "post_number": len(self._in_topic(topic["topic_id"])) + 1,
                "post_type": 1,
                "reply_to_post_number": None if parent_number == 1 else parent_number,
                "raw": raw.rstrip(),
                "username": author,
                "user_id": 7,
                "created_at": now(),
                "updated_at": now(),
                "hidden": False,
                "deleted_at": None,
                "user_deleted": False,
            }
            self.posts[post["id"]] = post = post | fields
            return post

    def announce(self, event, post):
        return self.deliver({"X-Discourse-Event": event}, {"post": dict(post)})

    def post(self, raw, **fields):
        post = self.write(raw, **fields)
        self.announce("post_created", post)
        return post

    def edit(self, post, raw, **fields):
        post.update(raw=raw.rstrip(), updated_at=now(), **fields)
        return self.announce("post_edited", post)

    def delete(self, post):
        """As staff do. The post keeps its text and its time of change."""
        post["deleted_at"] = now()
        self.announce("post_destroyed", post)

    def recover(self, post):
        post["deleted_at"] = None
        self.announce("post_recovered", post)

    def move(self, post, **place):
        """The whole topic. Only its first post is announced."""
        posts = self._in_topic(post["topic_id"])
        for each in posts:
            each.update(place)
        self.announce("post_edited", posts[0])

    def approve(self, post):
        (fields,) = (each for each in self.pending if each["topic_id"] == post["topic_id"])
        self.pending.remove(fields)
        self.announce("post_created", self._reply(fields))

    def replies(self, post):
        """The texts of the bot's posts in the topic."""
        return [each["raw"] for each in self.own_posts(post)]

    def own_posts(self, post):
        return [
            each
            for each in self._in_topic(post["topic_id"])
            if each["username"] == BOT and not (each["deleted_at"] or each["user_deleted"])
        ]

    def attempts(self, post):
        """The bot's requests to reply in the topic."""
        requests = self.seen("POST", "/posts.json")
        return [each for each in requests if each.json["topic_id"] == post["topic_id"]]

    def check_credentials(self, request):
        headers = request.headers
        is_admin_key = (headers["Api-Key"], headers["Api-Username"]) == (API_KEY, BOT)
        if not (is_admin_key or headers["User-Api-Key"] == USER_API_KEY):
            return Answer(403, {"errors": ["The API username or key is invalid."]})
        return None

    def _in_topic(self, topic_id):
        return [post for post in list(self.posts.values()) if post["topic_id"] == int(topic_id)]

    def _reply(self, fields):
        post = self._in_topic(fields["topic_id"])[fields["reply_to_post_number"] - 1]
        return self.write(fields["raw"], replying_to=post, author=BOT)

    def _create(self, request):
        fields = request.json
        if len(fields["raw"]) > 32_000:
            return refusal("Body is limited to 32000 characters")
        if fields["topic_id"] in self.moderated_topics:
            self.pending.append(fields)
            return Answer(200, {"action": "enqueued", "success": True, "pending_count": 1})
        reply = self._reply(fields)
        self.announce("post_created", reply)
        return Answer(200, _without(reply, *_ONLY_IN_WEBHOOKS))

    def _show(self, request, post_id):
        post = self.posts.get(int(post_id))
        if post is None or post["deleted_at"]:
            return Answer(404, {"errors": ["The requested URL or resource could not be found."]})
        return Answer(200, _without(post, *_ONLY_IN_WEBHOOKS))

    def _by_number(self, request, topic_id, number):
        return self._show(request, self._in_topic(topic_id)[int(number) - 1]["id"])

    def _update(self, request, post_id):
        if (shown := self._show(request, post_id)).status != 200:
            return shown
        self.edit(self.posts[int(post_id)], request.json["post"]["raw"])
        return Answer(200, {"post": self._show(request, post_id).body})

    def _destroy(self, request, post_id):
        if (shown := self._show(request, post_id)).status != 200:
            return shown
        self.edit(self.posts[int(post_id)], "(post deleted by author)", user_deleted=True)
        self.announce("post_destroyed", self.posts[int(post_id)])
        return Answer()

    def _pending(self, request):
        return Answer(200, {"pending_posts": [{"raw_text": each["raw"]} for each in self.pending]})

    def _topic(self, request, topic_id):
        posts = [post for post in self._in_topic(topic_id) if not post["deleted_at"]]
        ids = request.query.get("post_ids[]")
        page = [post for post in posts if str(post["id"]) in ids] if ids else posts
        left_out = _ONLY_IN_WEBHOOKS + (() if "include_raw" in request.query else ("raw",))
        stream = {"posts": [_without(post, *left_out) for post in page[:20]]}
        if not ids:
            stream["stream"] = [post["id"] for post in posts]
        first = self._in_topic(topic_id)[0]
        place = {"category_id": first["category_id"], "archetype": first["topic_archetype"]}
        return Answer(200, {"post_stream": stream} | ({} if ids else place))

    def _latest(self, request):
        before = float(request.query.get("before", ["inf"])[0])
        posts = [
            _without(post, "topic_archetype")
            for post in reversed(self.posts.values())
            if post["id"] < before
            and (post["post_type"], post["topic_archetype"]) == (1, "regular")
            and not (post["deleted_at"] or post["hidden"])
        ]
        return Answer(200, {"latest_posts": posts[:50]})

    def _upload(self, request):
        head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
        parts = {
            part.get_param("name", header="Content-Disposition"): part.get_payload(decode=True)
            for part in message_from_bytes(head + request.body).get_payload()
        }
        assert parts["upload_type"] == b"composer"
        short_url = f"upload://{hashlib.sha1(parts['file']).hexdigest()}.png"
        self.uploads[short_url] = parts["file"]
        return Answer(200, {"id": len(self.uploads), "short_url": short_url})

    def _session(self, request):
        return Answer(200, {"current_user": {"username": BOT, "trust_level": self.trust_level}})

    def _category(self, request, category_id):
        return Answer(200 if int(category_id) in (LISTED, UNASKED, UNLISTED) else 404, {})


def _without(post, *names):
    return {name: value for name, value in post.items() if name not in names}
