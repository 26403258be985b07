"""The real sandbox under its GPU policy, with plain files for the GPUs."""

import pytest

from gradclinic_worker.model.errors import DeviceUnavailableError, SandboxUnavailableError
from gradclinic_worker.sandbox import Limits, Sandbox, gpus, remedies
from tests.sandbox.helpers import MB, PATIENCE_S, limits, said, snippet
from tests.stand_in_cards import lay_out_cards

LOOK = """
    import glob, resource
    say(
        {path: open(path, "r+").read() for path in glob.glob("/dev/nvidia*")},
        [os.environ.get(name) for name in ("CUDA_VISIBLE_DEVICES", "CUDA_LAUNCH_BLOCKING")],
        [attempt(os.memfd_create, "name"), attempt(mmap.mmap, -1, 4096)],
        attempt(lambda: open("/proc/thread-self/comm", "w").close()),
        resource.getrlimit(resource.RLIMIT_DATA)[0] == resource.RLIM_INFINITY,
    )
"""


@pytest.fixture
def cards(open_folder, monkeypatch):
    monkeypatch.setattr(gpus, "DEVICE_FOLDER", open_folder)
    for name in ("CUDA_VISIBLE_DEVICES", gpus.VARIABLE):
        monkeypatch.delenv(name, raising=False)
    return lay_out_cards(open_folder, 0, 2, 10)


@pytest.mark.parametrize("tier", ["namespaces", "single-use"])
def test_a_job_has_one_card_and_what_the_driver_needs(tier, cards):
    with Sandbox(tier, preload=False, gpu_file=cards[1]) as sandbox:  # it has tried the canaries
        result = sandbox.run(snippet(LOOK), Limits(PATIENCE_S, 64 * MB, uses_gpu=True))
        devices, variables, shared_memory, thread_name, has_no_data_limit = said(result)
        assert devices == {f"/dev/{name}": name for name in ("nvidia2", *gpus.SHARED_DEVICES)}
        assert variables == ["", "1"]
        assert [*shared_memory, thread_name] == ["allowed"] * 3 and has_no_data_limit

        hoard = "held = mmap.mmap(-1, 2**28)\nheld[::4096] = bytes(2**16)\ntime.sleep(600)"
        assert sandbox.run(snippet(hoard), limits(memory_mb=16)).killed_for == "memory"


def test_the_weaker_tier_gets_no_card(cards):
    with pytest.raises(SandboxUnavailableError, match="A GPU needs bubblewrap"):
        Sandbox("landlock", preload=False, gpu_file=cards[0]).start()


def test_the_operator_chooses_among_the_cards(cards, monkeypatch):
    assert gpus.find_files() == cards
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    with pytest.raises(DeviceUnavailableError, match="Name the GPUs in GRADCLINIC_GPUS"):
        gpus.find_files()
    monkeypatch.setenv(gpus.VARIABLE, "10, 0,10")
    assert gpus.find_files() == [cards[2], cards[0]]


@pytest.mark.parametrize("numbers", ["1", "ctl", "0,", "-uvm"])
def test_a_card_that_is_not_there_is_refused(cards, monkeypatch, numbers):
    monkeypatch.setenv(gpus.VARIABLE, numbers)
    with pytest.raises(DeviceUnavailableError, match="no such GPU"):
        gpus.find_files()


def test_missing_devices_get_their_remedies(cards):
    cards[0].with_name("nvidia-uvm").unlink()
    with pytest.raises(DeviceUnavailableError, match="nvidia-modprobe"):
        gpus.find_files()
    for card in cards:
        card.unlink()
    with pytest.raises(DeviceUnavailableError, match="has no NVIDIA GPU"):
        gpus.find_files()


def test_a_container_whose_proc_is_covered_gets_its_remedy(tmp_path, monkeypatch):
    mounts = tmp_path / "mounts"
    mounts.write_text("tmpfs /proc/driver/nvidia tmpfs rw 0 0\n")
    monkeypatch.setattr(remedies, "_MOUNTS", mounts)
    printed = "bwrap: Can't mount proc on /newroot/proc: Operation not permitted"
    assert "through CDI" in str(remedies.failure_from(printed))
