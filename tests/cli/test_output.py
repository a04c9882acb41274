import gzip
import io
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import fastem
from fastem.cli import main

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs /dev/fd and signals")
SAMPLE = [sys.executable, "-m", "fastem", "sample"]


@pytest.fixture
def model(tmp_path):
    fastem.Mixture([1], [[0, 5]], [np.eye(2)]).save(tmp_path / "model.npz")
    return str(tmp_path / "model.npz")


def test_standard_output_is_appended_to(model, tmp_path):
    log = tmp_path / "log"
    log.write_text("before\n")
    with log.open("a") as file:
        subprocess.run([*SAMPLE, model, "-n", "2", "-o", "/dev/stdout"], stdout=file, check=True)
    assert log.read_text().startswith("before\nx0,x1\n")


@pytest.mark.parametrize(
    ("name", "is_whole"),
    [
        ("out.tsv", lambda data: data.count(b"\t") == 11),
        ("out.csv.gz", lambda data: gzip.decompress(data).count(b",") == 11),
        ("out.npy", lambda data: np.load(io.BytesIO(data)).shape == (10, 2)),
        ("out.png", lambda data: plt.imread(io.BytesIO(data)).ndim == 3),
    ],
)
def test_every_kind_of_output_appends_through_a_link(model, tmp_path, name, is_whole):
    plt.switch_backend("agg")
    log, link = tmp_path / "log", tmp_path / name
    log.write_bytes(b"before")
    command, flag = ("show", "--plot") if name.endswith("png") else ("sample", "-o")
    with log.open("ab") as file:
        link.symlink_to(f"/dev/fd/{file.fileno()}")
        assert main([command, model, flag, str(link)]) == 0
    assert log.read_bytes()[:6] == b"before"
    assert is_whole(log.read_bytes()[6:])


def test_a_terminated_command_leaves_no_draft(model, tmp_path):
    command = [*SAMPLE, model, "-n", str(10**9), "-o", str(tmp_path / "out.csv")]
    with subprocess.Popen(command) as process:
        while process.poll() is None and len(os.listdir(tmp_path)) == 1:
            time.sleep(0.01)
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert os.listdir(tmp_path) == [Path(model).name]
