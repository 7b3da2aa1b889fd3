"""The process's own limits on memory and cores count, and not only the machine's."""

import math
import sys

import numpy as np
import pytest

import bayesgp as bg
from bayesgp.runtime import cgroups
from tests.pitfalls.child import run

UNDER_A_LIMIT = """
import resource, numpy as np, psutil, bayesgp as bg

gp = bg.GP(bg.RBF(lengthscale=1, amplitude=1), noise=bg.Noise(sd=0.2))
X = np.random.default_rng(0).random((9000, 2))
fit = gp.fit(X[:30], X[:30, 0], cores=1)
limit = psutil.Process().memory_info().{used} + 5 * 10**8
resource.setrlimit(resource.{limit}, (limit, limit))
for call in (lambda: gp.fit(X, X[:, 0], solver="dense", cores=1), fit.predict(X).cov):
    try:
        call()
    except bg.InputError as error:
        print(error)
"""

VERSION_1 = "- cgroup cgroup rw,cpu,memory", "4:cpu,memory"
VERSION_2 = "- cgroup2 cgroup2 rw", "0:"
LIMITS_1 = {
    "memory.limit_in_bytes": 900_000_000,
    "memory.usage_in_bytes": 800_000_000,
    "memory.stat": "inactive_file 1\ntotal_inactive_file 150000000\ntotal_active_file 50000000",
    "cpu.cfs_quota_us": 50_000,
    "cpu.cfs_period_us": 100_000,
}
NO_LIMITS_1 = LIMITS_1 | {"memory.limit_in_bytes": 2**63 - 4096, "cpu.cfs_quota_us": -1}
LIMITS_2 = {
    "memory.max": 900_000_000,
    "memory.current": 800_000_000,
    "memory.stat": "anon 600000000\ninactive_file 150000000\nactive_file 50000000",
    "cpu.max": "50000 100000",
}
NO_LIMITS_2 = LIMITS_2 | {"memory.max": "max", "cpu.max": "max 100000"}


@pytest.fixture
def contain(tmp_path, monkeypatch):
    """Put the process in the group /job/step of a made-up tree, whose `root` is mounted."""
    monkeypatch.setattr(cgroups, "PROCESS", tmp_path)

    def make(version, root, folders):
        mount, membership = version
        (tmp_path / "cgroup").write_text(f"5:pids:/other\n{membership}:/job/step\n")
        (tmp_path / "mountinfo").write_text(
            "20 1 8:1 / / rw - ext4 /dev/sda rw\n"
            f"30 20 0:26 {root} {tmp_path}/tree rw shared:4 {mount}\n"
        )
        for folder, files in folders.items():
            (tmp_path / "tree" / folder).mkdir(parents=True, exist_ok=True)
            for name, content in files.items():
                (tmp_path / "tree" / folder / name).write_text(f"{content}\n")

    return make


@pytest.mark.parametrize(
    ("version", "root", "folders"),
    [
        (VERSION_1, "/", {"job/step": LIMITS_1, "job": NO_LIMITS_1}),
        (VERSION_1, "/job/step", {"": LIMITS_1}),
        (VERSION_2, "/", {"job/step": NO_LIMITS_2, "job": LIMITS_2}),
        (VERSION_2, "/job", {"step": LIMITS_2 | {"memory.max": "max", "memory.high": 900_000_000}}),
    ],
)
def test_a_control_groups_limits_are_obeyed(contain, version, root, folders):
    contain(version, root, folders)
    gp = bg.GP(bg.RBF(lengthscale=1, amplitude=1), noise=bg.Noise(sd=0.2))
    X = np.random.default_rng(0).random((4000, 2))
    with pytest.raises(bg.InputError, match=r"and 0\.3 GB is free"):
        gp.fit(X, X[:, 0], solver="dense")
    assert gp.fit(X[:20], X[:20, 0])._draws.record.cores == 1


def test_no_control_group_or_no_limit_leaves_the_machines_figures(contain):
    assert cgroups.memory_left() == cgroups.core_quota() == math.inf
    for version, files in (VERSION_2, NO_LIMITS_2), (VERSION_1, NO_LIMITS_1):
        contain(version, "/", {"job/step": files, "job/another": LIMITS_1 | LIMITS_2})
        assert cgroups.memory_left() > 1e18
        assert cgroups.core_quota() == math.inf


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these limits")
@pytest.mark.parametrize(("limit", "used"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_a_limit_on_address_space_gives_the_usual_refusal(limit, used, tmp_path):
    assert run(UNDER_A_LIMIT.format(limit=limit, used=used), tmp_path).count("GB is free") == 2
