import threading
from concurrent.futures import ThreadPoolExecutor


def at_once(*actions):
    """Run each action in a thread of its own, all let go together, and give their results."""
    start = threading.Barrier(len(actions))

    def run(action):
        start.wait()
        return action()

    with ThreadPoolExecutor(len(actions)) as threads:
        return list(threads.map(run, actions))
