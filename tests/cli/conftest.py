import re

import matplotlib.pyplot as plt
import pytest

from fastem.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command and return its output or, given `fails`, check its error."""
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")

    def run(command, fails=None):
        status = main(command.split())
        out, run.err = capsys.readouterr()
        assert status == bool(fails), run.err
        if fails:
            assert re.fullmatch(f"fastem: error: .*{fails}.*", run.err.splitlines()[-1])
            assert out == ""
        return out

    return run
