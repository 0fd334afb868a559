"""Which certificates our clients trust."""

import os
import ssl
import sys


async def tls_context() -> ssl.SSLContext:
    """Make a TLS context that trusts SSL_CERT_FILE or SSL_CERT_DIR, or else the system."""
    import trio  # not above, since a quick command needs only the next function

    # Reading the certificates would hold up every call that the hub is answering.
    return await trio.to_thread.run_sync(load_tls_context)


def load_tls_context() -> ssl.SSLContext:
    """Make the context of `tls_context`, and block meanwhile."""
    context = ssl.create_default_context()
    if os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
        return context
    # There truststore would read the same file, but again for each connection and on the loop.
    if sys.platform == "linux" and context.cert_store_stats()["x509_ca"]:
        return context
    # python.org's Python for macOS has no certificates, and some builds look in the wrong place.
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
