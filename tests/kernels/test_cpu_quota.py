"""A container's CPU quota limits the threads."""

import os

import pytest

from leastwise.kernels import threads

V1_QUOTA, V1_PERIOD = "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu.max": "10000 100000"}, 1),
        ({"cpu.max": "9900000 100000"}, 64),
        ({V1_QUOTA: "-1", V1_PERIOD: "100000"}, 64),
        ({V1_QUOTA: "200000", V1_PERIOD: "50000"}, 4),
    ],
)
def test_threads_and_their_pool_keep_to_the_quota(tmp_path, monkeypatch, files, expected):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(threads, "_CGROUP", tmp_path)
    monkeypatch.setattr(threads, "_runtime_limit", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert threads.thread_count() == threads.thread_count(100) == expected
    assert threads.thread_count(-2) == max(expected - 1, 1)
    assert threads._State().pool._max_workers == expected
