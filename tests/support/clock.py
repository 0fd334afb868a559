from datetime import UTC, datetime, timedelta


class FakeClock:
    """A `Clock` that moves only when told to."""

    def __init__(self, now=datetime(2030, 1, 1, tzinfo=UTC)):
        self.now = now

    def __call__(self):
        return self.now

    def advance(self, **amount):
        self.now += timedelta(**amount)
