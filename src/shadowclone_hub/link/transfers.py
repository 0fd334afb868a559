"""The two ends of a transfer: the target pulls a parcel part by part, and the source gives each.

Only the target keeps count, on its disk, so a dropped link or a restart costs at most one part.
"""

import base64
import contextlib
import logging
import re
from typing import Any, Protocol, Self

import attrs
import trio

from shadowclone_hub.base.data import MALFORMED, converter
from shadowclone_hub.base.errors import OwnerError, StorageError
from shadowclone_hub.base.text import one_line
from shadowclone_hub.model.bundles import (
    MOST_HAVES,
    MOST_PARCEL_BYTES,
    PART_BYTES,
    Carrier,
    Origin,
    Part,
    Wanted,
)
from shadowclone_hub.model.calls import Call, Start
from shadowclone_hub.model.node import Machine, Node
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import Result

log = logging.getLogger(__name__)

MOST_FAILURES = 5
# Enough for the largest parcel to change, and so to start again, twice.
MOST_PARTS = 3 * MOST_PARCEL_BYTES // PART_BYTES
_PAUSE_SECONDS = 1
_GIVE_SECONDS = 600
_CAUSE_SIZE = 1000
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_NAME = re.compile(r"[\w:-]{1,128}", re.ASCII)


@attrs.frozen
class Handover:
    """The answer to a request for a part. With neither a part nor a failure it means "not yet"."""

    part: Part | None = None
    failure: str | None = None
    final: bool = False  # asking again cannot help

    def to_data(self) -> dict[str, Any]:
        part = self.part and attrs.asdict(self.part) | {"data": _text(self.part.data)}
        return {"part": part, "failure": self.failure, "final": self.final}

    @classmethod
    def from_data(cls, data: Any) -> Self:
        """Another machine made `data`, so what breaks a limit or makes no sense is a failure."""
        try:
            if (failure := data.get("failure")) is not None:
                return cls(None, one_line(failure, _CAUSE_SIZE), data.get("final") is True)
            return cls(None if data["part"] is None else _part(data["part"]))
        except MALFORMED:
            most = f"{MOST_PARCEL_BYTES >> 20} MiB"
            return cls(failure=f"A part of the work made no sense, or the whole is over {most}.")


NOT_YET = Handover()


class Supplier(Protocol):
    """The hub, as a target sees it."""

    async def fetch(self, wanted: Wanted) -> Handover:
        """It may take a minute to say "not yet"."""

    async def delivered(self, ticket: str) -> None: ...


def check_wanted(wanted: Wanted) -> None:
    """Raise `ValueError` for a request that no source should see."""
    if not (
        _NAME.fullmatch(wanted.ticket)
        and 0 <= wanted.offset <= MOST_PARCEL_BYTES
        and len(wanted.haves) <= MOST_HAVES
        and all(map(_COMMIT.fullmatch, wanted.haves))
    ):
        raise ValueError("not a request for a part")


def starting_from(origin: Origin | None, machine: Machine) -> Node:
    """The node for a call that came with `origin`."""
    return machine if origin is None else _Receiver(machine, origin)


@attrs.frozen
class _Receiver:
    machine: Machine
    origin: Origin

    async def call(self, call: Call, by: str) -> Result:
        if not (isinstance(call, Start) and isinstance(self.machine, Carrier)):
            raise Refusal(Code.INVALID, "This node cannot take work from another, so nothing ran.")
        return await self.machine.start_from(call, by, self.origin)


async def hand_over(machine: Machine, origin: Origin, wanted: Wanted) -> Handover:
    """As the source. Whatever goes wrong ends this part and nothing else."""
    if not isinstance(machine, Carrier):
        return Handover(failure=f"The node {origin.node} cannot send a clone's work.", final=True)
    try:
        with trio.fail_after(_GIVE_SECONDS):
            return Handover(await machine.give(origin, wanted))
    except trio.TooSlowError:
        slow = f"The node {origin.node} did not pack the work in {_GIVE_SECONDS // 60} minutes."
        return Handover(failure=slow)
    except Exception as error:
        return _failed(error)


async def pull_parcels(machine: Machine, hub: Supplier) -> None:
    """As the target: fetch the parcel of each clone that waits for one, until cancelled."""
    if not isinstance(machine, Carrier):
        return
    pulling: set[str] = set()

    async def pull(ticket: str) -> None:
        with contextlib.suppress(StorageError):  # it is still awaited, and so is pulled again
            if cause := await _pull(machine, hub, ticket):
                log.warning("a transfer was given up: %s", cause)
                await machine.give_up(ticket, cause)
        pulling.remove(ticket)

    async with trio.open_nursery() as nursery:
        with machine.watching() as watch:
            while True:
                with contextlib.suppress(StorageError):
                    for ticket in set(machine.awaited()) - pulling:
                        pulling.add(ticket)
                        nursery.start_soon(pull, ticket)
                await watch.wait()


async def _pull(carrier: Carrier, hub: Supplier, ticket: str) -> str | None:
    """Returns the cause if the parcel will never come."""
    parts = failures = 0
    while parts < MOST_PARTS:
        began = trio.current_time()
        try:
            if (wanted := await carrier.wanted(ticket)) is None:
                return None
            handover = await hub.fetch(wanted)
            if part := handover.part:
                await carrier.take(ticket, part)
                if part.offset + len(part.data) == part.size and ticket not in carrier.awaited():
                    await hub.delivered(ticket)
                    return None
                parts, failures = parts + 1, 0
                continue
        except Exception as error:
            handover = _failed(error)
        failures += handover.failure is not None
        if handover.final or failures == MOST_FAILURES:
            return handover.failure
        await trio.sleep_until(began + _PAUSE_SECONDS * 2**failures)
    return "The source's work kept changing while it was sent. Start again once it has ended."


def _failed(error: Exception) -> Handover:
    if isinstance(error, OwnerError):
        return Handover(failure=str(error), final=isinstance(error, Refusal))
    log.error("a transfer failed", exc_info=error)
    return Handover(failure="The transfer failed inside shadowclone-hub, whose log has the cause.")


def _part(data: Any) -> Part:
    part = Part(
        offset=data["offset"],
        data=base64.b64decode(converter.structure(data["data"], str), validate=True),
        size=data["size"],
        digest=data["digest"],
    )
    if not (
        type(part.offset) is type(part.size) is int
        and 0 <= part.offset <= part.size - len(part.data)
        and part.size <= MOST_PARCEL_BYTES
        and len(part.data) <= PART_BYTES
        and _NAME.fullmatch(part.digest)
    ):
        raise ValueError("not a part")
    return part


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()
