import threading


class Watched:
    """The real sandbox, on a machine whose free core does not depend on the other tests."""

    def __init__(self, sandbox, has_room):
        self._sandbox = sandbox
        self._has_room = has_room
        self.has_started = threading.Event()
        self.runs = 0
        self.running = 0

    def __getattr__(self, name):
        return getattr(self._sandbox, name)

    def has_room_for(self, limits):
        return self._has_room

    def run(self, *arguments):
        self.runs += 1
        self.running += 1
        self.has_started.set()
        try:
            return self._sandbox.run(*arguments)
        finally:
            self.running -= 1
