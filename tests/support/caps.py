"""Caps on what a piece of a test may cost. They catch blow-ups; speed belongs in benchmarks/."""

import contextlib
import time
import tracemalloc


@contextlib.contextmanager
def capped(*, megabytes=16, cpu_seconds=10):
    """Fail if this process's threads pass either cap. Others' load does not count as CPU time."""
    began = time.process_time()
    tracemalloc.start()
    try:
        yield
        peak = tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()
    spent = time.process_time() - began
    assert peak <= megabytes, f"it took {peak:.1f} MiB"
    assert spent <= cpu_seconds, f"it took {spent:.1f} s of CPU"
