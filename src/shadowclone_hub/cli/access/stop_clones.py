"""What `lock` does about the clones that are still at work."""

import trio

from shadowclone_hub.base.clock import utc_now
from shadowclone_hub.cli import opening
from shadowclone_hub.cli.output import counted, say
from shadowclone_hub.cli.work.clone_output import print_clones
from shadowclone_hub.fleet.store import FleetStore
from shadowclone_hub.node import LOCAL_CALLER, open_forwarder, open_machine
from shadowclone_hub.tools.calls import Stop
from shadowclone_hub.tools.node import Node, outcome_of
from shadowclone_hub.tools.refusal import Refusal
from shadowclone_hub.tools.results import UNFINISHED, State, Summary

# The hub stays open meanwhile, so a node that hangs must not keep it so for long.
_STOP_SECONDS = 15
_AT_ONCE = 32


def stop_all() -> set[tuple[str, str]]:
    """The node and id of each clone that took the order."""
    stopped = set()
    own_name, hub = opening.node_settings().read().name, open_forwarder(opening.home())

    async def stop(clone: Summary, limiter: trio.CapacityLimiter) -> None:
        node: Node = hub.machine if clone.node == own_name else hub
        async with limiter:
            outcome = await outcome_of(node, Stop(id=clone.id, node=clone.node), LOCAL_CALLER)
        if not isinstance(outcome, Refusal):
            stopped.add((clone.node, clone.id))

    async def stop_each() -> None:
        limiter, clones = trio.CapacityLimiter(_AT_ONCE), _unfinished()
        # The queued ones first, or each would start in the slot of one that was stopped.
        for queued in (True, False):
            with trio.move_on_after(_STOP_SECONDS / 3 if queued else _STOP_SECONDS):
                async with trio.open_nursery() as nursery:
                    for clone in clones:
                        if (clone.state == State.QUEUED) == queued:
                            nursery.start_soon(stop, clone, limiter)

    trio.run(stop_each)
    say(f"Stopped {counted(len(stopped), 'clone')}.")
    return stopped


def list_unfinished(stopped: set[tuple[str, str]]) -> None:
    if clones := [clone for clone in _unfinished() if (clone.node, clone.id) not in stopped]:
        say("These clones go on. Stop one with `shadowclone-hub clone stop ID` on its machine:")
        print_clones(clones)


def _unfinished() -> list[Summary]:
    """This machine's own, and the other nodes' as the hub last heard."""
    here = open_machine(opening.home()).report()
    heard = FleetStore(opening.authority().db, utc_now).clones()
    clones = [*here.clones.values(), *(clone for clone in heard if clone.node != here.name)]
    return [clone for clone in clones if clone.state in UNFINISHED]
