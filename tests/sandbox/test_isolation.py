"""A script reaches nothing of the host, of the service or of another job."""

import os
import select
import socket
import subprocess
from pathlib import Path

import pytest

import gradclinic_worker
from gradclinic_worker.model.errors import JobCancelledError
from gradclinic_worker.sandbox import Sandbox
from gradclinic_worker.sandbox.inside.linux import CAP_DAC_READ_SEARCH
from tests.sandbox.helpers import limits, named, said, snippet

READ = """
say(attempt(open, path), attempt(os.listdir, os.path.dirname(path)))
"""


def test_an_unrelated_file_cannot_be_read(run, canary):
    assert "allowed" not in said(run(READ, path=str(canary)))


def test_the_checkout_cannot_be_read(run):
    assert "allowed" not in said(run(READ, path=__file__))


def test_the_data_folder_cannot_be_read_through_another_process(run, canary):
    result = run(
        """
        roots = [f"/proc/{pid}/{link}" for pid in (1, os.getppid(), owner) for link in links]
        say([attempt(open, root + path) for root in roots])
        """,
        path=str(canary),
        owner=os.getpid(),
        links=["root", "cwd", "root/.."],
    )
    assert "allowed" not in said(result)


def test_a_host_file_cannot_be_changed(run, canary):
    before = canary.stat()
    result = run(
        """
        attempt(os.chmod, path, 0o600)
        attempt(os.utime, path)
        attempt(os.setxattr, path, "user.mark", b"x")
        say(
            attempt(open, path, "a"),
            attempt(os.truncate, path, 0),
            attempt(os.open, path, os.O_RDONLY | os.O_TRUNC),
            attempt(os.link, path, tempfile.gettempdir() + "/link"),
            attempt(os.unlink, path),
            attempt(open, path + ".new", "x"),
        )
        """,
        path=str(canary),
    )
    assert "allowed" not in said(result)
    assert canary.stat().st_ctime_ns == before.st_ctime_ns
    assert list(canary.parent.iterdir()) == [canary]


def test_only_the_weaker_tier_shows_that_a_file_or_a_process_exists(run, canary, in_namespaces):
    code = "say(os.path.exists(path), os.path.exists(f'/proc/{pid}'))"
    assert said(run(code, path=str(canary), pid=os.getpid())) == [not in_namespaces] * 2


def test_only_the_weaker_tier_puts_paths_of_the_host_in_tracebacks(run, in_namespaces):
    checkout = str(Path(gradclinic_worker.__file__).resolve().parents[1])
    assert (checkout in run("1 / 0").stderr) != in_namespaces


def test_everything_but_the_jobs_own_folders_is_read_only(run, marker):
    result = run(
        """
        import gradclinic_worker
        folders = ["/", "/dev", "/usr/lib", *gradclinic_worker.__path__, *sys.path]
        made = [attempt(open, f"{folder}/{marker}", "x") for folder in folders]
        say([*made, attempt(os.open, gradclinic_worker.__file__, os.O_WRONLY)])
        """,
        marker=marker,
    )
    assert set(said(result)) <= {"EROFS", "EACCES", "ENOENT"}


@pytest.mark.parametrize("transport", ["tcp", "udp", "path", "path-datagram", "abstract"])
def test_a_listener_on_the_host_cannot_be_reached(run, transport, open_folder, marker):
    family, kind, address = {
        "tcp": (socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
        "udp": (socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
        "path": (socket.AF_UNIX, socket.SOCK_STREAM, f"{open_folder}/socket"),
        "path-datagram": (socket.AF_UNIX, socket.SOCK_DGRAM, f"{open_folder}/socket"),
        "abstract": (socket.AF_UNIX, socket.SOCK_STREAM, f"\0{marker}"),
    }[transport]
    with socket.socket(family, kind) as listener:
        listener.bind(address)
        if transport.startswith("path"):
            Path(address).chmod(0o777)
        if kind == socket.SOCK_STREAM:
            listener.listen()
        result = run(
            """
            def reach(client):
                client.connect(address)
                client.send(b"hello")
            say(
                attempt(lambda: reach(socket.socket(family, kind))),
                attempt(lambda: reach(socket.socketpair(family, kind)[0])),
            )
            """,
            family=int(family),
            kind=int(kind),
            address=listener.getsockname(),
        )
        assert "allowed" not in said(result)
        assert select.select([listener], [], [], 0)[0] == []


def test_our_environment_is_out_of_reach(tier, monkeypatch, marker):
    monkeypatch.setenv("GRADCLINIC_API_KEYS", marker)
    code = """
        found = [str(os.environ)]
        for pid in ("self", 1, os.getppid()):
            attempt(lambda: found.append(open(f"/proc/{pid}/environ").read()))
        say(found, attempt(open, f"/proc/{owner}/environ") if owner > 2 else "")
    """
    with Sandbox(tier, preload=False) as sandbox:
        found, owners = said(sandbox.run(snippet(code, owner=os.getpid()), limits()))
    assert "sandbox" in found[0]
    assert marker not in str(found)
    assert owners != "allowed"


@pytest.mark.parametrize("as_parser", [False, True])
def test_a_script_holds_no_descriptor_but_its_own_pipes(tier, canary, as_parser):
    code = """
        import stat
        files = {fd: os.fstat(fd) for fd in range(1024) if attempt(os.fstat, fd) == "allowed"}
        say([stat.filemode(file.st_mode)[0] for file in files.values()])
    """
    with canary.open() as file:
        os.set_inheritable(file.fileno(), True)
        with Sandbox(tier, preload=False) as sandbox:
            kinds = said(sandbox.run(snippet(code, as_parser=as_parser), limits()))
    # /dev/null, stdout, stderr, the trace, and the empty pipe that started it. Under Landlock, its
    # own folder in /proc too.
    assert sorted(kinds) == list("cdpppp" if tier == "landlock" else "cpppp")


def test_a_script_has_no_privileges_and_cannot_gain_any(run, in_namespaces):
    result = run(
        """
        status = dict(line.split(":", 1) for line in open("/proc/self/status"))
        new_user_namespace = 0x10000000
        say(
            os.getuid() != 0,
            int(status["CapPrm"], 16) & ~excused,
            int(status["NoNewPrivs"]),
            [libc.unshare(new_user_namespace), libc.ptrace(0, 0, 0, 0), libc.chroot(b".")],
        )
        """,
        # It lets `nobody` through to an interpreter in root's home.
        excused=CAP_DAC_READ_SEARCH if os.geteuid() == 0 and not in_namespaces else 0,
    )
    assert said(result) == [True, 0, 1, [-1, -1, -1]]


def test_system_calls_newer_than_the_filter_are_absent(run):
    fchmodat2 = 452
    result = run(
        "libc.syscall(n, -1, 0, 0, 0); say(errno.errorcode[ctypes.get_errno()])", n=fchmodat2
    )
    assert said(result) == "ENOSYS"


def test_a_job_leaves_no_file_for_the_next(run, marker):
    paths = 'paths = [f"{folder}/{marker}" for folder in (tempfile.gettempdir(), "/dev/shm")]\n'
    made = said(run(paths + "say([attempt(open, path, 'x') for path in paths])", marker=marker))
    assert made[0] == "allowed"
    assert said(run(paths + "say(any(map(os.path.exists, paths)))", marker=marker)) is False
    assert not Path("/dev/shm", marker).exists()


def test_a_job_leaves_no_python_state_for_the_next(run):
    look = "say(hasattr(sys, 'mark'), 'MARK' in os.environ, os.umask(0o77))"
    assert said(run(f"sys.mark = os.environ['MARK'] = 'x'; {look}")) == [True, True, 0o22]
    assert said(run(look)) == [False, False, 0o22]


def test_a_job_sees_nothing_of_one_that_runs_beside_it(tier, run, bare_sandbox, marker):
    folder = said(run("say(tempfile.gettempdir())"))
    neighbour = """
        for folder in (tempfile.gettempdir(), "/dev/shm"):
            attempt(open, f"{folder}/{marker}", "x")
        name_this_process(marker)
        signal.pause()
    """
    look = """
        files = [f"{folder}/{marker}", f"/dev/shm/{marker}"]
        files += [f"/proc/{pid}/{name}" for name in ("cmdline", "mem", "fd/1")]
        say([attempt(open, file) for file in files])
    """
    seen = []
    with Sandbox(tier, preload=False) as other:

        def look_from_the_other():
            for pid in named(marker):
                request = snippet(look, folder=folder, marker=marker, pid=pid)
                seen.extend(said(other.run(request, limits())))
            return bool(seen)

        with pytest.raises(JobCancelledError):
            bare_sandbox.run(snippet(neighbour, marker=marker), limits(), look_from_the_other)
    assert "allowed" not in seen


def test_a_script_cannot_disturb_its_warden(run):
    result = run(
        """
        import resource
        warden = os.getppid()
        for number in signal.valid_signals():
            attempt(os.kill, warden, number)
        attempt(os.sched_setaffinity, warden, {min(os.sched_getaffinity(0))})
        say(
            attempt(resource.prlimit, warden, resource.RLIMIT_NOFILE, (0, 0)),
            attempt(os.setpriority, os.PRIO_PROCESS, warden, 19),
            attempt(open, f"/proc/{warden}/mem", "r+b"),
            attempt(open, f"/proc/{warden}/oom_score_adj", "w"),
            "allowed" if os.sched_getaffinity(warden) != os.sched_getaffinity(0) else "",
        )
        """
    )
    assert "allowed" not in said(result)


def test_a_script_that_signals_everything_reaches_only_its_own_job(run):
    code = """
        # Should the sandbox be broken, signal 0 still harms nothing on the machine.
        is_apart = os.readlink("/proc/self/ns/pid") != our_namespace and os.getppid() == 1
        everything = attempt(os.kill, -1, signal.SIGKILL if is_apart else 0)
        import fcntl, resource
        own = socket.socketpair()[0]
        say(
            "" if is_apart else everything,
            attempt(os.kill, bystander, signal.SIGKILL),
            "allowed" if libc.syscall(434, bystander, 0) >= 0 else "",  # pidfd_open
            "allowed" if libc.tgkill(bystander, bystander, signal.SIGKILL) == 0 else "",
            attempt(fcntl.fcntl, own, fcntl.F_SETOWN, bystander),
            attempt(fcntl.ioctl, own, 0x8901, bystander.to_bytes(4, sys.byteorder)),  # FIOSETOWN
            attempt(resource.prlimit, bystander, resource.RLIMIT_CPU, (0, 0)),
            attempt(os.setpriority, os.PRIO_PROCESS, bystander, 19),
        )
    """
    # Under root, the bystander is the user that scripts run as.
    user = {"user": 65534} if os.geteuid() == 0 else {}
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, **user) as bystander:
        namespace = str(Path("/proc/self/ns/pid").readlink())
        assert "allowed" not in said(run(code, bystander=bystander.pid, our_namespace=namespace))
    assert bystander.returncode == 0
