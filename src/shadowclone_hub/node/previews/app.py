"""What a preview's own process does: run the command, say how it stands, and connect to it."""

import contextlib
import itertools
import os
import socket
import sys
from typing import NoReturn

import trio

from shadowclone_hub import sandbox
from shadowclone_hub.base.causes import first_of
from shadowclone_hub.base.descriptors import receive_sockets, send_descriptors
from shadowclone_hub.base.errors import OwnerError, StorageError
from shadowclone_hub.base.nurseries import helpers
from shadowclone_hub.base.programs import Lines, started
from shadowclone_hub.base.text import without_terminal_codes
from shadowclone_hub.base.trees import remove_folder
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.previews import PreviewRecord, Previews
from shadowclone_hub.clones.processes import end_processes
from shadowclone_hub.clones.remembering import remembered_hosts
from shadowclone_hub.clones.secrets import learn_secrets
from shadowclone_hub.model.previews import OUTPUT_SIZE, PreviewState
from shadowclone_hub.node.previews import folder_of_all, tag_of
from shadowclone_hub.node.previews.supervisor import SERVICE_STOPPED
from shadowclone_hub.node.previews.workspace import has_workspace, ready_workspace
from shadowclone_hub.runner.journal import explain
from shadowclone_hub.sandbox.on_a_copy import open_sandbox_on_a_copy

_FIRST_PORT = 31300  # in a sandbox. Few servers want it, and the kernel hands out higher ones.
_POLL_SECONDS = 0.1
# A dev server that restarts after an edit is mostly back by then.
_RESTART_SECONDS = 3
_FLUSH_SECONDS = 1
# Far more than is shown, so that the cut cannot leave the end of a secret in what is.
_KEPT_BYTES = 64 * 1024

_Ending = tuple[PreviewState, str]


class App:
    """One preview, from its workspace to its end. The caller holds the preview's lock."""

    def __init__(self, context: NodeContext, record: PreviewRecord) -> None:
        self._context = context
        self._record = record
        self._previews = Previews(context.store.db)
        self._sandbox: sandbox.Sandbox | None = None  # once the command has started in it
        self._port = 0
        self._output = b""
        self._wrote = trio.Event()
        self._went_deaf = trio.Event()

    async def run(self, lifeline: int) -> None:
        """Run until the command ends or the lifeline closes. Then leave no process and no file."""
        tag = tag_of(self._record.clone_id)
        folder = folder_of_all(self._context.home) / self._record.clone_id
        ending = PreviewState.ENDED, SERVICE_STOPPED
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._serve_lifeline, lifeline, nursery)
                nursery.start_soon(self._keep_flushing)
                if folder.exists():  # an earlier one was killed
                    await end_processes(tag)
                    await remove_folder(folder)
                folder.mkdir(mode=0o700, parents=True)
                ending = await self._run_in_workspace()
                nursery.cancel_scope.cancel()
        except* Exception as failures:
            ending = PreviewState.FAILED, explain(first_of(failures))
        await end_processes(tag)
        with contextlib.suppress(StorageError):  # the supervisor tries too
            self._flush()
            self._set_state(*ending)
        with contextlib.suppress(OSError):  # tells the supervisor that only files are left
            os.write(sys.stdout.fileno(), b"\n")
        await remove_folder(folder)

    async def _run_in_workspace(self) -> _Ending:
        id = self._record.clone_id
        await ready_workspace(self._context, id, self._note_step)
        policy = await self._policy()
        self._port = _port_for(policy)
        self._previews.set_port(self._record.id, self._port)
        self._note_step("It is copying the workspace.")
        async with helpers() as nursery:
            nursery.start_soon(self._raise_when_workspace_goes)
            folder = folder_of_all(self._context.home) / id
            async with open_sandbox_on_a_copy(
                policy, folder, self._is_remembered
            ) as command_sandbox:
                services = self._record.services
                if services:
                    self._note_step("It is starting the services.")
                async with sandbox.started_services(
                    command_sandbox, services, self._take_output, self._take_failure
                ):
                    return await self._run_command(command_sandbox)

    async def _is_remembered(self, host: str) -> bool:
        clone = self._context.store.clone(self._record.clone_id)
        return host in remembered_hosts(self._context, clone)

    async def _policy(self) -> sandbox.Policy:
        """Describe the clone's sandbox by the repository's options as they are now."""
        clone = self._context.store.clone(self._record.clone_id)
        clone.request.repository = self._context.registry.successor(clone.repository)  # in a copy
        if self._record.confined and not clone.confined:
            raise OwnerError("The repository's mode has changed. Ask for the preview again.")
        await learn_secrets(self._context, clone)
        return self._context.policy(clone)

    async def _run_command(self, command_sandbox: sandbox.Sandbox) -> _Ending:
        policy = command_sandbox.policy
        variables = await trio.to_thread.run_sync(sandbox.project_variables, policy)
        variables |= {"PORT": str(self._port), "PYTHONUNBUFFERED": "1", "BROWSER": "none"}
        command = command_sandbox.command(["/bin/sh", "-c", self._record.command], variables)
        # Its stdin stays open, since Vite and others take the end of that for an order to exit.
        async with started(command) as child, trio.open_nursery() as readers:
            readers.start_soon(self._read, child.stdout)
            readers.start_soon(self._read, child.stderr)
            self._sandbox = command_sandbox
            async with helpers() as nursery:
                nursery.start_soon(self._watch_port, command_sandbox)
                status = await child.wait()
            self._sandbox = None
            readers.cancel_scope.relative_deadline = 1  # what it started may hold the pipes open
        output = self._shown_output()
        sentences = [f"The preview command exited with {status}."]
        if status == 0:
            sentences.append("It must keep running, in the foreground.")
        refused = [*command_sandbox.refused, *sandbox.missing_ports(policy, output)]
        refused += sandbox.missing_paths(policy, output)
        sentences += (f"The sandbox refused {phrase}." for phrase in refused)
        return PreviewState.FAILED, " ".join(sentences)

    async def _watch_port(self, command_sandbox: sandbox.Sandbox) -> NoReturn:
        """Keep the state true to whether the app listens."""
        while True:
            self._note_step(
                f"Nothing listens on port {self._port}, which the preview command gets as $PORT."
            )
            (await self._when_it_listens(command_sandbox)).socket.close()
            self._went_deaf = trio.Event()
            self._flush()
            self._set_state(PreviewState.RUNNING, None)
            await self._went_deaf.wait()

    async def _when_it_listens(self, command_sandbox: sandbox.Sandbox) -> trio.SocketStream:
        while True:
            with contextlib.suppress(OSError):
                return await command_sandbox.connect(self._port)
            await trio.sleep(_POLL_SECONDS)

    async def _serve_lifeline(self, descriptor: int, nursery: trio.Nursery) -> None:
        """Answer each request for a connection, and cancel all once the supervisor is gone."""
        with trio.socket.socket(fileno=descriptor) as lifeline, contextlib.suppress(OSError):
            while True:
                word, askers = await receive_sockets(lifeline, most_bytes=1)
                if not word:
                    break
                for asker in askers:
                    nursery.start_soon(self._hand_over_connection, asker)
        nursery.cancel_scope.cancel()

    async def _hand_over_connection(self, asker: trio.socket.SocketType) -> None:
        with asker, contextlib.suppress(OSError):
            if self._sandbox is None:
                return
            with trio.move_on_after(_RESTART_SECONDS):
                with (await self._when_it_listens(self._sandbox)).socket as connection:
                    await send_descriptors(asker, b"!", [connection.fileno()])
                return
            self._went_deaf.set()

    async def _raise_when_workspace_goes(self) -> NoReturn:
        """A mount would go on showing a folder that was removed."""
        context = self._context
        with context.store.db.notifier.listening() as commits:
            while has_workspace(context, context.store.clone(self._record.clone_id)):
                await commits.wait()
        raise OwnerError("Its workspace was removed. Ask for the preview again.")

    async def _read(self, stream: trio.abc.ReceiveStream) -> None:
        async for block in Lines(stream):
            self._take_output(block)

    def _take_output(self, block: bytes) -> None:
        self._output = (self._output + block + b"\n")[-_KEPT_BYTES:]
        self._wrote.set()

    def _take_failure(self, service: sandbox.FailedService) -> None:
        self._take_output(f"The service `{service.script}` exited with {service.status}.".encode())

    def _shown_output(self) -> str:
        # The codes go before the masking, since one may stand in the middle of a secret.
        plain = without_terminal_codes(self._output.decode(errors="replace"))
        return self._mask(plain)[-2 * OUTPUT_SIZE :]

    async def _keep_flushing(self) -> NoReturn:
        while True:
            await self._wrote.wait()
            self._wrote = trio.Event()
            self._flush()
            await trio.sleep(_FLUSH_SECONDS)

    def _flush(self) -> None:
        if self._output:
            self._previews.set_output(self._record.id, self._shown_output())

    def _note_step(self, step: str) -> None:
        """Say why it is `starting`. The same step again writes nothing, and so wakes no one."""
        known = self._previews.of(self._record.clone_id)
        if known and (known.state, known.reason) != (PreviewState.STARTING, step):
            self._set_state(PreviewState.STARTING, step)

    def _set_state(self, state: PreviewState, reason: str | None) -> None:
        self._previews.set_state(self._record.id, state, reason and self._mask(reason))

    def _mask(self, text: str) -> str:
        return self._context.masker(self._context.store.find(self._record.clone_id))(text)


def _port_for(policy: sandbox.Policy) -> int:
    """Choose a port that is free where the command runs."""
    if policy.confined:
        return next(port for port in itertools.count(_FIRST_PORT) if port not in policy.ports)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port: int = probe.getsockname()[1]
        return port
