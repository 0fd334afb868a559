"""Which certificates our clients trust."""

import os
import ssl
import sys

import trio
import truststore


async def tls_context() -> ssl.SSLContext:
    """Make a TLS context that trusts SSL_CERT_FILE or SSL_CERT_DIR, or else the system."""
    # Reading the certificates would hold up every call that the hub is answering.
    return await trio.to_thread.run_sync(_load)


def _load() -> ssl.SSLContext:
    context = ssl.create_default_context()
    if os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
        return context
    # There truststore would read the same file, but again for each connection and on the loop.
    if sys.platform == "linux" and context.cert_store_stats()["x509_ca"]:
        return context
    # python.org's Python for macOS has no certificates, and some builds look in the wrong place.
    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
