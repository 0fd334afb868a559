"""After a turn that did not end well: whether to launch an agent again, and which."""

from collections import Counter

import attrs
import trio

from shadowclone_hub.agents.driver import Ended, Outcome
from shadowclone_hub.clones.records import PendingSettings
from shadowclone_hub.clones.states import Ending
from shadowclone_hub.model.results import State
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.runner.journal import Journal
from shadowclone_hub.runner.saving import Saver

# Launches in a row that got nowhere, of each kind. More would only spend quota.
_MOST_TRIES = {Outcome.TOO_LONG: 1, Outcome.RESTART: 3}
_IN_USE_SECONDS = (2, 5, 15)


@attrs.frozen
class Retries:
    journal: Journal
    saver: Saver
    _since_good_turn: Counter[Outcome] = attrs.field(factory=Counter, init=False)

    def reset(self) -> None:
        self._since_good_turn.clear()

    async def after(self, ended: Ended) -> Ending | None:
        """Return how the run ends, or None once all is ready for a launch that may do better."""
        outcome = ended.outcome
        tries = self._since_good_turn[outcome]
        self._since_good_turn[outcome] += 1
        if outcome == Outcome.IN_USE:
            await self._wait_for_terminal(ended, tries)
            return None
        if outcome == Outcome.LIMITED:
            await self.saver.save()
            if self._fall_back(ended):
                return None
            return Ending(State.LIMITED, ended.cause, resets_at=ended.resets_at)
        if tries >= _MOST_TRIES.get(outcome, 0):
            return Ending(State.FAILED, ended.cause, may_pass=outcome == Outcome.PASSING_ERROR)
        self.journal.note("node", ended.cause or "")
        if outcome == Outcome.TOO_LONG:
            await self._start_from_a_recap()
        return None

    async def _wait_for_terminal(self, ended: Ended, tries: int) -> None:
        if tries == 0:
            self.journal.note("node", ended.cause or "Its conversation is open elsewhere.")
        self.journal.show_activity("Its conversation is open in a terminal, so the message waits")
        await trio.sleep(_IN_USE_SECONDS[min(tries, len(_IN_USE_SECONDS) - 1)])

    async def _start_from_a_recap(self) -> None:
        await self.saver.save()
        self.journal.warn(Warn.RECAP, "Its conversation grew too long, so it went on from a recap.")
        with self.journal.editing() as clone:
            clone.conversation.session = None

    def _fall_back(self, ended: Ended) -> bool:
        """Hand the clone to its repository's fallback agent, and say whether that was possible."""
        journal = self.journal
        clone = journal.clone
        fallback = clone.repository.fallback
        # A race is there to compare the agents that were named.
        if fallback in (None, clone.agent.name) or clone.request.race or clone.life.ending:
            return False
        if all(agent.name != fallback for agent in journal.context.registry.installed_agents()):
            journal.warn(Warn.FALLBACK, f"Its fallback, {fallback}, is not installed.")
            return False
        journal.note("node", ended.cause or "")
        took_over = f"{clone.agent.name} reached its usage limit, so {fallback} took over."
        journal.warn(Warn.FALLBACK, took_over)
        with journal.editing() as clone:
            sent = clone.request.pending_settings
            clone.request.pending_settings = PendingSettings(agent=fallback).then(sent)
        return True
