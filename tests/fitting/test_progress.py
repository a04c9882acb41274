"""A long fit shows what it is doing, and hears Ctrl-C in every phase."""

import _thread
import re
import sys
import threading
import time

import numpy as np
import pytest
from helpers import assert_identical, problem, steps

import fastem
from fastem.core import needs
from fastem.fitting import progress


@pytest.fixture
def wait_for(capsys, monkeypatch):
    """Hold a fit up until the bar has shown some text."""
    monkeypatch.setattr(progress, "_REFRESH_SECONDS", 0.001)
    shown = []

    def wait_for(pattern):
        deadline = time.monotonic() + 60
        while not re.search(pattern, "".join(shown)):
            assert time.monotonic() < deadline, shown
            shown.append(capsys.readouterr().err)

    return wait_for


def test_the_bar_covers_every_phase(wait_for, monkeypatch):
    X, _ = problem(40_000, 3, 2)
    quiet, reads, load = fastem.fit(lambda: np.split(X, 2), 3, rng=0), [], needs._load

    def slow_load(*arguments):
        wait_for("compiling")
        load(*arguments)

    def chunks():
        reads.append(1)
        yield X[:20_000]
        if len(reads) == 2:
            wait_for("sampling")
        if len(reads) == 4:
            wait_for(r"pass 2 +50%.*about \d\d:\d\d left")
        yield X[20_000:]

    monkeypatch.setattr(needs, "loaded", set())
    monkeypatch.setattr(needs, "_load", slow_load)
    assert_identical(fastem.fit(chunks, 3, rng=0, progress=True), quiet)


def test_by_default_it_shows_only_on_a_terminal(capsys, monkeypatch, wait_for):
    X, start = problem(3000, 3, 2)
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    steps(X, start, 3, callback=lambda _: time.sleep(0.02))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    steps(X, start, 3, callback=lambda _: time.sleep(0.02), progress=False)
    assert capsys.readouterr().err == ""
    steps(X, start, 3, callback=lambda _: wait_for("fastem: pass"))


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_ends_a_search_that_would_take_hours(threads):
    X = np.random.default_rng(0).normal(size=(3000, 40))
    fastem.fit(X[:300], 2)
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        fastem.fit(X, 8, n_init=10**6, threads=threads)
