"""The pool of threads, and how many of them a call takes by default."""

import math
import os
import threading
import weakref

import numpy as np
import pytest
from helpers import run_python

from fastem.sources import threads
from fastem.sources.threads import overlap, run_together, thread_count

FIT = """
import atexit, fastem, threading

def fit():
    X = fastem.datasets.random_dataset(100_000, 3, 4, rng=0).X
    results = [fastem.fit(X, 3, rng=0, threads=threads) for threads in (1, 2)]
    print(results[0].history[-1] == results[1].history[-1])
"""
LATE = """
threading.Thread(target=lambda: (threading.main_thread().join(), fit())).start()
atexit.register(fit)
"""


@pytest.mark.parametrize(("before", "fits"), [("", 2), ("fit()", 3)])
def test_fits_after_the_main_thread_has_ended_and_at_exit(before, fits):
    assert run_python("-c", FIT + before + LATE).split() == ["True"] * fits


def test_tasks_run_while_the_interpreter_is_torn_down():
    script = """
import os
from fastem.sources.threads import run_together

class Last:
    def __call__(self, run=run_together, write=os.write):
        run(lambda _: write(1, b"."), 2, 0, None)
    __del__ = __call__

last = Last()
last()
"""
    assert run_python("-c", script, timeout=60) == "...."


def test_tasks_run_at_once_on_threads_that_are_used_again():
    barrier, seen = threading.Barrier(4, timeout=60), set()

    def task(_):
        seen.add(threading.current_thread())
        barrier.wait()

    for _ in range(100):
        run_together(task, 4, math.inf, barrier.abort)
    assert len(seen) == 4


def test_an_error_cancels_the_other_tasks_and_waits_for_them():
    cancelled, ended = threading.Event(), []

    def task(index):
        if index == 0:
            raise KeyError("first")
        ended.append(cancelled.wait(60))

    with pytest.raises(KeyError, match="first"):
        run_together(task, 3, math.inf, cancelled.set)
    assert ended == [True, True]


def test_idle_threads_keep_nothing_alive():
    arrays = [np.zeros(1)]
    reference = weakref.ref(arrays[0])
    overlap(iter(arrays), len, arrays.clear)
    arrays.clear()
    assert reference() is None


def test_tasks_run_in_turn_where_no_thread_can_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threads, "_idle", [])
    monkeypatch.setattr(threading.Thread, "start", refuse)
    done = []
    run_together(done.append, 3, math.inf, done.clear)
    overlap(iter("ab"), done.append, done.clear)
    assert done == [0, 1, 2, "a", "b"]


def test_default_follows_numba_without_starting_its_threads():
    script = """
import os
os.sched_getaffinity = lambda _: range(64)
import numba
from fastem.sources import threads
threads._cpu_quota = lambda: 64
print(threads.thread_count(None))
try:
    numba.threading_layer()
except ValueError:
    print("unstarted")
for count in (1, 2):
    numba.set_num_threads(count)
    print(threads.thread_count(None))
print(threads.thread_count(5))
"""
    printed = run_python("-c", script, env=os.environ | {"NUMBA_NUM_THREADS": "3"})
    assert printed.split() == ["3", "unstarted", "1", "2", "5"]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs processor affinity")
def test_default_follows_a_change_of_affinity():
    before, default = os.sched_getaffinity(0), thread_count(None)
    os.sched_setaffinity(0, [min(before)])
    try:
        assert thread_count(None) == 1
    finally:
        os.sched_setaffinity(0, before)
    assert thread_count(None) == default


V1, V2 = "cgroup cgroup rw,cpu,cpuacct", "cgroup2 cgroup2 rw"


def v1(quota, group="."):
    return {f"{group}/cpu.cfs_quota_us": f"{quota}\n", f"{group}/cpu.cfs_period_us": "100000\n"}


def v2(quota, group="."):
    return {f"{group}/cpu.max": f"{quota} 100000\n"}


CONTAINERS = {
    "v2": ("0::/", "/", V2, v2(200000), 2),
    "v2 unlimited": ("0::/", "/", V2, v2("max"), 64),
    "v2 fraction": ("0::/", "/", V2, v2(150000), 2),
    "v2 under one": ("0::/", "/", V2, v2(1000), 1),
    "v2 parent": ("0::/a/b", "/", V2, v2(200000, "a") | v2(800000, "a/b"), 2),
    "v2 child": ("0::/a/b/c", "/", V2, v2("max", "a") | v2(300000, "a/b"), 3),
    "v2 sibling": ("0::/a", "/", V2, v2(100000, "b"), 64),
    "v2 garbled": ("0::/a", "/", V2, {"cpu.max": ""} | v2(200000, "a"), 2),
    "v1": ("3:cpuset:/b\n2:cpu,cpuacct:/a\n0::/", "/", V1, v1(-1) | v1(200000, "a"), 2),
    "v1 unlimited": ("2:cpu,cpuacct:/", "/", V1, v1(-1), 64),
    "v1 in Docker": ("2:cpu,cpuacct:/docker/a", "/docker/a", V1, v1(200000), 2),
    "v1 nested": (r"2:cpu,cpuacct:/a\x2d/b", r"/a\134x2d", V1, v1(400000) | v1(200000, "b"), 2),
    "v1 in a namespace": ("2:cpu,cpuacct:/", "/docker/a", V1, v1(200000), 2),
    "no groups": ("", "/", V2, {}, 64),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_default_keeps_to_a_containers_quota(name, tmp_path, monkeypatch):
    groups, root, system, files, expected = CONTAINERS[name]
    mount = tmp_path / "control groups"
    for path, text in files.items():
        (mount / path).parent.mkdir(parents=True, exist_ok=True)
        (mount / path).write_text(text)
    (tmp_path / "cgroup").write_text(groups)
    escaped = str(mount).replace(" ", r"\040")
    (tmp_path / "mountinfo").write_text(
        f"1 0 8:1 / / rw - ext4 /dev/sda rw\n2 1 0:2 {root} {escaped} rw shared:9 - {system}\n"
    )
    quota = threads._cpu_quota(str(tmp_path))
    monkeypatch.setattr(threads, "_cpu_quota", lambda: quota)
    monkeypatch.setattr(threads, "numba_thread_limit", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert thread_count(None) == expected


def test_no_quota_where_there_are_no_control_groups(tmp_path):
    assert threads._cpu_quota(str(tmp_path)) >= 64
