import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import fastem
from fastem.mixture.files import writing

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and signals")
MIXTURE = fastem.Mixture([1], [[0, 5]], [np.eye(2)])


def assert_holds_the_mixture(path):
    np.testing.assert_array_equal(fastem.Mixture.load(path).means, MIXTURE.means)


@pytest.mark.parametrize("mode", ["ab", "wb"])
@pytest.mark.parametrize("folder", ["/dev/fd", "/proc/self/fd", "/proc/thread-self/fd"])
def test_a_descriptor_is_written_where_it_stands(tmp_path, folder, mode):
    log = tmp_path / "log"
    with log.open(mode, buffering=0) as file:
        file.write(b"before")
        MIXTURE.save(f"{folder}/{file.fileno()}")
        file.write(b"after")
    data = log.read_bytes()
    assert (data[:6], data[-5:]) == (b"before", b"after")
    log.write_bytes(data[6:-5])
    assert_holds_the_mixture(log)


def test_a_descriptor_open_for_reading_is_refused(tmp_path):
    (tmp_path / "data").write_text("kept")
    with (tmp_path / "data").open() as file, pytest.raises(OSError, match="/dev/fd/"):
        MIXTURE.save(f"/dev/fd/{file.fileno()}")
    assert (tmp_path / "data").read_text() == "kept"


def test_links_are_followed_as_the_system_follows_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.makedirs("far/inner")
    os.symlink("far/inner", "link")
    os.symlink("model.npz", "far/latest")
    MIXTURE.save("link/../latest")
    assert_holds_the_mixture("far/model.npz")
    assert Path("far/latest").is_symlink()
    os.symlink("loop", "loop")
    os.symlink("absent/../model.npz", "astray")
    for path in ("loop", "astray", "absent/../model.npz", "absent/"):
        with pytest.raises(OSError, match=r"no folder|symbolic links"):
            MIXTURE.save(path)
    assert sorted(os.listdir()) == ["astray", "far", "link", "loop"]


def test_a_file_keeps_its_mode_and_may_have_the_longest_name(tmp_path):
    path = tmp_path / ("m" * 255)
    path.touch(0o600)
    MIXTURE.save(path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_failure_leaves_the_old_file_and_the_old_handlers(tmp_path):
    path, handler = tmp_path / "out", signal.getsignal(signal.SIGTERM)
    path.write_text("old")
    with pytest.raises(ZeroDivisionError), writing(path) as file:
        file.write(b"new" * (1 // 0))
    assert (os.listdir(tmp_path), path.read_text()) == (["out"], "old")
    assert signal.getsignal(signal.SIGTERM) == handler


def test_any_thread_may_save(tmp_path):
    with ThreadPoolExecutor() as pool:
        pool.submit(MIXTURE.save, tmp_path / "model.npz").result()
    assert_holds_the_mixture(tmp_path / "model.npz")


@pytest.mark.parametrize(
    ("number", "setup", "status"),
    [
        ("SIGTERM", "", -signal.SIGTERM),
        ("SIGHUP", "signal(SIGHUP, SIG_DFL)", -1),
        ("SIGTERM", "signal(SIGTERM, lambda *_: sys.exit(7))", 7),
        ("SIGHUP", "signal(SIGHUP, SIG_IGN)", 0),
        ("SIGTERM", "faulthandler.register(SIGTERM)", 0),
    ],
)
def test_a_signal_leaves_no_draft_and_has_its_usual_effect(tmp_path, number, setup, status):
    path = tmp_path / "out"
    path.write_text("old")
    script = (
        f"import faulthandler, os, sys, fastem\nfrom signal import *\n{setup}\n"
        f"os.fsync = lambda _: raise_signal({number})\n"
        "fastem.Mixture([1], [[0]], [[[1]]]).save(sys.argv[1])"
    )
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True)
    assert done.returncode == status, done.stderr
    assert os.listdir(tmp_path) == ["out"]
    assert (path.read_bytes() == b"old") == (status != 0)
