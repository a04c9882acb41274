"""Numba's limit on threads, which fastem's own threads keep to."""

from numba.core import config
from numba.np.ufunc import parallel


def numba_thread_limit() -> int:
    """What this thread gave to `numba.set_num_threads`, or else NUMBA_NUM_THREADS.

    `numba.get_num_threads` would start Numba's threading layer, which can kill forked children.
    Setting the number starts that layer too, so until it has started nothing has been set.
    """
    return parallel._get_num_threads() if parallel._is_initialized else config.NUMBA_NUM_THREADS
