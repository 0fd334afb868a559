"""What `run` ran in a clone's workspace, and how that ended."""

import attrs
from attrs.validators import instance_of, optional

from shadowclone_hub.model.sizes import clip, clip_start


@attrs.frozen(kw_only=True)
class LastRun:
    """The latest `run`. `exit` is None until its command has ended by itself."""

    command: str
    exit: int | None = attrs.field(default=None, validator=optional(instance_of(int)))
    output: str = ""  # its end

    def within(self, size: int) -> "LastRun":
        """Cut each text to `size`. The output keeps its end."""
        output = clip_start(self.output, size)
        return attrs.evolve(self, command=clip(self.command, size), output=output)

    def __str__(self) -> str:
        ending = "no exit status" if self.exit is None else f"exit {self.exit}"
        return f"$ {self.command}\n{self.output}({ending})"
