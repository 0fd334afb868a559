"""What several calls share: their base classes and their common arguments."""

import secrets
from typing import Annotated, ClassVar

import attrs

from shadowclone_hub.model.calls.terms import AUTO_PREFIX, CLONE_TOOL, Effort
from shadowclone_hub.model.fields import Caseless, Choice, Name

IdArgument = Annotated[str, Caseless("the clone's id")]
HolderArgument = Annotated[str | None, Caseless("the clone's machine, if an error asks for it")]
EffortArgument = Annotated[Effort | None, Choice("how hard to think", [*Effort])]
ConfirmArgument = Annotated[
    str | None,
    Caseless("the token of a needs_confirm error, once the user has agreed"),
]
CommitArgument = Annotated[
    str | None,
    Caseless("the clone's commit as the user saw it; other work is refused"),
]


@attrs.frozen(kw_only=True)
class BaseCall:
    tool: ClassVar[str]
    operation: ClassVar[str]


@attrs.frozen(kw_only=True)
class BaseWrite(BaseCall):
    tool = CLONE_TOOL
    node: HolderArgument = None
    # Minted with the call, so every retry and fallback carries the same one.
    request_id: Annotated[str, Name("any unique string; a call with the same one runs once")] = (
        attrs.Factory(lambda: AUTO_PREFIX + secrets.token_hex(8))
    )
