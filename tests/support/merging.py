"""What the tests of `merge` share."""

import contextlib

from tests.support.waiting import until


class Gate:
    """A check that notes each tree, can be held up, and fails where `a` and `clash` meet."""

    def __init__(self, folder):
        self._log = folder / "checked-trees"
        self._hold = folder / "hold-the-check"
        self._log.touch()
        self.check = (
            f"git rev-parse 'HEAD^{{tree}}' >> {self._log}; "
            f"while test -e {self._hold}; do sleep 0.05; done; test ! -e a || test ! -e clash"
        )

    def trees(self):
        return self._log.read_text().split()

    def wait_for_checks(self, count):
        until(lambda: len(self.trees()) >= count, f"check {count} to begin")

    @contextlib.contextmanager
    def holding(self):
        self._hold.touch()
        try:
            yield
        finally:
            self._hold.unlink()


def add(*names):
    """A task for the puppet."""
    return "run: " + "; ".join(f"echo '{{}}' > {name}" for name in names)


def merge_of(own_node, id):
    return own_node.clone(id)["merge"]
