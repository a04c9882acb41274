"""What `symbolic` refuses. The library's tests compare what it makes with Python's plans."""

import pytest

from fastem.compiler.symbolic import Program, call
from fastem.kernels.linalg import load_for


def test_a_statement_that_depends_on_an_unknown_is_refused():
    with pytest.raises(TypeError, match="depends on an unknown"):
        call(load_for, Program().define("side"))
