"""Adding up the tokens and the money that an agent reports. No I/O."""

import attrs

from shadowclone_hub.model.results import Usage


@attrs.frozen
class Spending:
    meter: Usage  # the agent's last readings
    added: Usage = attrs.Factory(Usage)  # what they have added to the clone's usage

    def after(self, reading: Usage, *, running_total: bool) -> "Spending":
        """Count one more reading. A running total that has fallen was restarted, as by a kill."""
        meter = attrs.asdict(self.meter)
        rise = {}
        for name, value in attrs.asdict(reading).items():
            if value:
                last = meter[name] or 0
                rise[name] = value - last if running_total and last <= value else value
                meter[name] = value
        return Spending(Usage(**meter), total(self.added, Usage(**rise)))


def total(earlier: Usage | None, more: Usage) -> Usage:
    """Add two usages. A figure that neither has stays unknown."""
    figures = attrs.asdict(earlier or Usage())
    for name, value in attrs.asdict(more).items():
        if value is not None:
            figures[name] = round((figures[name] or 0) + value, 9)
    return Usage(**figures)
