import time

# Generous, because a loaded machine must not fail a test. Speed belongs in benchmarks/.
PATIENCE = 90


def until(condition, what="the condition", seconds=PATIENCE):
    """Poll something that another process brings about, and return its first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value
