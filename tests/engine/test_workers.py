import pytest

from emstep.engine import workers

V1 = "sys/fs/cgroup/cpu,cpuacct"


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, None),
        ({"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "max 100000"}, None),
        ({"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "150000 100000"}, 2),
        ({"proc/self/cgroup": "0::/a/b", "sys/fs/cgroup/a/cpu.max": "300 100", "sys/fs/cgroup/a/b/cpu.max": "8 1"}, 3),
        (
            {
                "proc/self/cgroup": "5:cpuset:/\n4:cpu,cpuacct:/docker/1f",
                f"{V1}/cpu.cfs_quota_us": "50000",
                f"{V1}/cpu.cfs_period_us": "100000",
            },
            1,
        ),
        (
            {"proc/self/cgroup": "4:cpu,cpuacct:/", f"{V1}/cpu.cfs_quota_us": "-1", f"{V1}/cpu.cfs_period_us": "100"},
            None,
        ),
    ],
)
def test_a_containers_quota_is_read(tmp_path, files, cores):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert workers.cpu_quota(tmp_path) == cores


def test_threads_keep_to_the_quota(monkeypatch):
    monkeypatch.setattr(workers, "cpu_quota", lambda: 1)
    assert workers.Workers().n_threads == workers.Workers(8).n_threads == 1
