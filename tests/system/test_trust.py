"""Which certificates the hub's own clients accept."""

import contextlib
import functools
import ssl
import sys

import pytest
import trio
import trustme

from shadowclone_hub.system import probe


@pytest.fixture
async def site(nursery, tmp_path, monkeypatch):
    """An https address, whose authority is in ca.pem."""
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    authority = trustme.CA()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    async def answer(stream):
        with contextlib.suppress(trio.BrokenResourceError):
            await stream.receive_some()
            await stream.send_all(b"HTTP/1.1 204 No Content\r\n\r\n")

    serve = functools.partial(trio.serve_ssl_over_tcp, host="127.0.0.1", https_compatible=True)
    [listener] = await nursery.start(serve, answer, 0, context)
    return f"https://127.0.0.1:{listener.transport_listener.socket.getsockname()[1]}"


@pytest.mark.parametrize("platform", ["linux", "darwin"])
async def test_an_unknown_authority_counts_only_once_the_owner_names_it(
    site, tmp_path, monkeypatch, platform
):
    monkeypatch.setattr(sys, "platform", platform)
    with pytest.raises(probe.Unreachable, match="certificate"):
        await probe.ask(site)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    assert (await probe.ask(site)).status == 204


async def test_a_python_with_no_certificates_uses_those_of_the_system(site, tmp_path, monkeypatch):
    nowhere = ssl.DefaultVerifyPaths(None, None, "", "", "", "")
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: nowhere)
    monkeypatch.setattr(ssl.SSLContext, "set_default_verify_paths", lambda _: None)
    monkeypatch.setattr("truststore._openssl._CA_FILE_CANDIDATES", [str(tmp_path / "ca.pem")])
    assert (await probe.ask(site)).status == 204
