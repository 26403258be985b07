"""The worker's side of the store. Every method may raise `redis.RedisError`."""

from dataclasses import dataclass, field
from typing import Any

from redis import Redis

from gradclinic_worker.jobs.connection import SCRIPT
from gradclinic_worker.jobs.model import Device, Node, ProgressEvent
from gradclinic_worker.jobs.record import LOCAL_CLIENT, check_format, report_shape
from gradclinic_worker.model.progress import Progress
from gradclinic_worker.model.report import Outcome
from gradclinic_worker.model.settings import Settings
from gradclinic_worker.model.submission import Options, Submission


class StrangersJobError(Exception):
    """The next job is a stranger's, and was left in the queue."""


@dataclass(frozen=True)
class Claim:
    """One attempt at a job. It is the worker's for as long as the lease is renewed."""

    job_id: str
    attempt: int
    format: bytes
    code: bytes = field(repr=False)
    options_json: bytes = field(repr=False)

    def submission(self) -> Submission:
        check_format(self.format)
        return Submission(self.code, Options.model_validate_json(self.options_json))


class JobQueue:
    def __init__(self, redis: Redis, settings: Settings) -> None:
        self._script = redis.register_script(SCRIPT)
        self._lease_ms = round(settings.lease_s * 1000)
        self._gpu_wait_ms = round(settings.gpu_wait_s * 1000)
        self._max_attempts = settings.max_attempts
        self._report_shape = report_shape()

    def claim(self, device: Device, *, takes_strangers: bool = True) -> Claim | None:
        only_client = () if takes_strangers else (LOCAL_CLIENT,)
        claimed = self._run("claim", device, self._lease_ms, *only_client)
        if claimed == b"stranger":
            raise StrangersJobError
        return Claim(claimed[0].decode(), *claimed[1:]) if claimed else None

    def renew(self, claim: Claim) -> bool:
        """False once the job has ended, is gone, or has passed to another worker."""
        return bool(self._run("renew", claim.job_id, claim.attempt, self._lease_ms))

    def add_progress(self, claim: Claim, progress: Progress) -> None:
        event = ProgressEvent(**progress.model_dump())
        self._run("progress", claim.job_id, claim.attempt, event.model_dump_json())

    def finish(self, claim: Claim, outcome: Outcome, packed_report: bytes) -> bool:
        """False if the job had ended already, in which case nothing is written."""
        return bool(self._run("finish", claim.job_id, outcome, self._report_shape, packed_report))

    def fail(self, claim: Claim, error: str) -> None:
        self._run("fail", claim.job_id, claim.attempt, error.encode(errors="replace"))

    def retry(self, claim: Claim, reason: str) -> None:
        """Queue the job again, or fail it with `reason` if this was its last attempt."""
        encoded = reason.encode(errors="replace")
        self._run("retry", claim.job_id, claim.attempt, self._max_attempts, encoded)

    def sweep(self) -> dict[str, str]:
        """Replace lost tickets, and retry jobs whose lease ran out. Returns their new states."""
        swept = self._run("sweep", self._max_attempts, self._lease_ms, self._gpu_wait_ms)
        return {job_id.decode(): state.decode() for job_id, state in swept}

    def beat(self, slot: str, node: Node) -> None:
        self._run("beat", slot, node.model_dump_json(), self._lease_ms)

    def slots(self) -> list[Node]:
        return [Node.model_validate_json(slot) for slot in self._run("slots")]

    def hold_gpu(self, gpu: str, node_name: str) -> bool:
        """Take or keep a GPU for one lease. False while another worker has it."""
        return bool(self._run("hold_gpu", gpu, node_name, self._lease_ms))

    def release_gpu(self, gpu: str, node_name: str) -> None:
        self._run("hold_gpu", gpu, node_name, 0)

    def leave(self, slot: str) -> None:
        self._run("leave", slot)

    def _run(self, *arguments: str | bytes | int) -> Any:
        return self._script(args=arguments)
