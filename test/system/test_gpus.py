"""NVIDIA GPUs, played by test/programs/nvml_mock.c."""

import os
import subprocess
from pathlib import Path

import pytest
from harness import ALICE, BOB, PHASOR, Daemon, eventually, keyed, needs_root, query_file
from harness import run_to_success, sampled
from tree import ROOT

# The node has three GPUs. The driver shows the last two, as it would to a batch job.
BUSES = ("17", "3b", "af")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nvml")
    source = ROOT / "test/programs/nvml_mock.c"
    run_to_success(["cc", "-shared", "-fPIC", "-o", folder / "libnvidia-ml.so.1", source])
    return folder


class Node:
    def __init__(self, folder, library):
        self.folder = folder
        self.options = ["--sys-root", folder / "sys"]
        self.environment = {"NVML_MOCK": str(folder), "LD_LIBRARY_PATH": str(library)}
        for bus in BUSES:
            (folder / f"sys/bus/pci/drivers/nvidia/0000:{bus}:00.0").mkdir(parents=True)
        for index in (0, 1):
            (folder / f"dev/nvidia{index}").mkdir(parents=True)
            self.set_faults(index, "")

    def write(self, name, text):
        (self.folder / "next").write_text(text)
        (self.folder / "next").rename(self.folder / name)

    def set_faults(self, index, faults):
        self.write(f"gpu{index}", f"{BUSES[index + 1]} {faults}")

    def phasor(self, command, *arguments):
        return run_to_success(
            [PHASOR, command, *self.options, *arguments],
            env={**os.environ, **self.environment},
            cwd=self.folder,
        )

    def run(self, script):
        """In the script, `looks N` returns once both GPUs have been looked at that often."""
        looks = "looks() { until [ $(cat looks1 | wc -l) -ge $1 ]; do sleep 0.05; done; }"
        done = self.phasor("run", "-o", "run.db", "--", "sh", "-c", f"{looks}; : >>looks1; {script}")
        return self.folder / "run.db", done.stderr


@pytest.fixture
def node(scratch, library):
    return Node(scratch, library)


def notes(answer):
    return "\n".join(answer["quality"]["notes"])


@sampled
def test_run_gets_its_share_of_two_gpus_and_leaves_the_rest_to_others(node):
    node.set_faults(1, "no-energy")
    db, report = node.run(
        f"""exec 3<dev/nvidia0; looks 1
            echo 30 1048576 >dev/nvidia0/$$; echo 10 1 >dev/nvidia0/{os.getpid()}
            echo 90 2097152 >dev/nvidia1/$$; looks 3"""
    )
    rows = keyed(query_file(db, "usage", "by=gpu")["rows"], "gpu")
    assert [rows[gpu]["gpu_util"] for gpu in (1, 2)] == pytest.approx([0.3, 0.9])
    assert [rows[gpu]["gpu_mem_bytes"] for gpu in (1, 2, None)] == [1 << 20, 2 << 20, None]
    domains = keyed(query_file(db, "energy")["rows"], "domain")
    shared = domains["gpu-1"]
    assert set(domains) == {"gpu-1", "gpu-2"}
    assert shared["mean_w"] == pytest.approx(130, rel=0.05)
    assert [shared[part] / shared["measured_j"] for part in ("attributed_j", "other_j", "idle_j")] == (
        pytest.approx([60 / 130, 20 / 130, 50 / 130], abs=0.03)
    )
    assert 130 < domains["gpu-2"]["mean_w"] < 231 and domains["gpu-2"]["other_j"] == 0
    assert rows[1]["energy_j"] == pytest.approx(shared["attributed_j"])
    (job,) = query_file(db, "jobs")["rows"]
    assert job["energy_j"] == pytest.approx(sum(row["attributed_j"] for row in domains.values()))
    assert "GPUs: 3 MiB at most, 60% busy" in report


def test_run_does_not_wait_for_a_driver_that_hangs(node):
    node.write("init", "hang")
    db, report = node.run("true")
    answer = query_file(db, "usage")
    assert answer["rows"][0]["gpu_util"] is None and "GPU" not in report
    assert "GPUs were not measured: NVIDIA's driver" in notes(answer)


def test_a_tree_without_the_driver_has_no_gpus_whatever_library_is_there(node):
    node.options = ["--sys-root", node.folder / "dev"]
    db, _ = node.run("true")
    assert "no GPU here has NVIDIA's driver" in notes(query_file(db, "usage"))
    assert "no GPU here has NVIDIA's driver" in node.phasor("doctor").stdout
    assert not (node.folder / "looks0").exists()


@pytest.mark.parametrize(
    "file, text, expected",
    [
        ("init", "0", "0000:3b:00.0: energy, and each process's memory and use"),
        ("init", "9", "no GPU here has NVIDIA's driver"),
        ("init", "18", "different versions"),
        ("init", "999", "reports an error"),
        ("gpu0", "3b lost", "is lost"),
        ("gpu0", "3b forbidden", "refuses this user"),
        ("gpu0", "3b crash", "library crashed"),
        ("gpu0", "3b no-energy", "0000:3b:00.0: power,"),
        ("gpu0", "3b no-energy no-power", "0000:3b:00.0: no energy,"),
        ("gpu0", "3b mig", "but not its use"),
        ("gpu0", "3b mig no-list", "no list of processes"),
    ],
)
def test_doctor_says_what_each_gpu_gives(node, file, text, expected):
    node.write(file, text)
    assert expected in node.phasor("doctor").stdout


def holds_gpus(daemon):
    def targets(pid):
        try:
            return [os.readlink(fd) for fd in Path(f"/proc/{pid}/fd").iterdir()]
        except FileNotFoundError:
            return []

    return any("/dev/nvidia" in target for pid in daemon.children() for target in targets(pid))


@needs_root
def test_daemon_follows_a_late_driver_two_users_a_pause_and_a_lost_gpu(node):
    def source():
        return keyed(daemon.query("status")["sources"], "name").get("gpus", {})

    def sleeper(uid, line):
        """It takes no CPU time, and so no sample."""
        process = daemon.spawn("cat", uid=uid, stdin=subprocess.PIPE, pass_fds=[device])
        node.write(f"dev/nvidia0/{process.pid}", line)
        return process

    node.write("init", "9")
    device = os.open(node.folder / "dev/nvidia0", os.O_RDONLY)
    daemon = Daemon(node.folder, *node.options)
    daemon.environment.update(node.environment)
    with daemon:
        eventually(lambda: "no GPU here" in source().get("reason", ""))
        node.write("init", "0")
        with sleeper(ALICE, "60 1000") as alice, sleeper(BOB, "20 500") as bob:
            for uid, process, share in ((ALICE, alice, 0.6), (BOB, bob, 0.2)):
                eventually(lambda: daemon.rows("usage", uid, gpu=1)[0]["gpu_energy_j"])
                (row,) = daemon.rows("usage", uid, by="pid", gpu=1)
                assert (row["pid"], row["gpu_util"]) == (process.pid, pytest.approx(share))
            assert holds_gpus(daemon)
            run_to_success([PHASOR, "pause"], env=daemon.environment)
            assert not holds_gpus(daemon)

            (node.folder / "looks0").unlink()
            assert daemon.stop() == 0
            daemon.start()
            eventually(lambda: "phasor pause" in source().get("reason", ""))
            assert not (node.folder / "looks0").exists()
            run_to_success([PHASOR, "resume"], env=daemon.environment)
            eventually((node.folder / "looks0").exists)

            node.set_faults(0, "lost")
            node.set_faults(1, "lost")
            eventually(lambda: "is lost" in source().get("reason", "") and not holds_gpus(daemon))
            eventually(lambda: daemon.query("usage")["quality"].get("lost_gpu_readings"))
    os.close(device)
