import time

# Generous, because a loaded machine must not fail a test. Speed belongs in benchmarks/.
PATIENCE = 90


def until(condition, what="the condition", seconds=PATIENCE):
    """Poll something that another process brings about, and return its first true value."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, f"gave up waiting for {what}"
        # Ever more slowly, since each look takes time from the process that it waits for.
        time.sleep(min(0.03 + waited / 10, 0.3))
    return value
