"""The memory limit of a process in a container."""

from types import SimpleNamespace

import psutil
import pytest

from workbench.findings import limits

GB = 2**30
V1 = "5:cpu,cpuacct:/other\n4:memory:/docker/ab\n0::/\n"
NO_V1_LIMIT = 2**63 - 4096


@pytest.mark.parametrize(
    ("groups", "files", "allowed"),
    [
        ("0::/\n", {"memory.max": 2 * GB}, 2),
        ("0::/\n", {"memory.max": "max"}, 64),
        ("0::/\n", {"memory.max": 128 * GB}, 64),
        ("0::/job/step:1\n", {"job/memory.max": 4 * GB, "job/step:1/memory.max": "max"}, 4),
        ("0::/job/step\n", {"job/memory.max": 4 * GB, "job/step/memory.max": GB}, 1),
        ("0::/job\n", {"other/memory.max": GB}, 64),
        (V1, {"memory/memory.limit_in_bytes": 2 * GB}, 2),
        (V1, {"memory/docker/ab/memory.limit_in_bytes": 8 * GB}, 8),
        (V1, {"memory/memory.limit_in_bytes": NO_V1_LIMIT}, 64),
        (V1, {"memory/other/memory.limit_in_bytes": GB}, 64),
        (None, {}, 64),
    ],
)
def test_the_limit_heeds_every_cgroup_of_the_process(tmp_path, monkeypatch, groups, files, allowed):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    if groups:
        (tmp_path / "own").write_text(groups)
    monkeypatch.delenv(limits.SETTING, raising=False)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=64 * GB))
    monkeypatch.setattr(limits, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(limits, "_CGROUP_MOUNT", tmp_path)
    monkeypatch.setattr(limits, "_host_bytes", limits._host_bytes.__wrapped__)
    assert limits.memory_limit() == 0.75 * allowed * GB
    assert limits.memory_limit(gpu_bytes=80 * GB) == 60 * GB
