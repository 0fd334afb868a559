"""The one number that a hub and its nodes must share, and what to tell an owner if they do not."""

# Raise it in each release that adds an operation or an argument, or changes a frame.
PROTOCOL = 2

# Where a forwarder posts its calls, with its number in the header. A hub that would not check
# that header has no such path, so no hub runs a call with an argument dropped.
CALL_PATH = "/nodes/call"
PROTOCOL_HEADER = "Shadowclone-Protocol"

LINK_PATH = "/nodes/link"
# Where a node dials a WebSocket for streams, with the hub's one-use ticket in the header.
STREAM_PATH = "/nodes/stream"
TICKET_HEADER = "Shadowclone-Ticket"


def upgrade_advice(machine: str, job: str) -> str:
    """Say how to upgrade `machine`, on which `job` (`serve` or `link`) runs."""
    return (
        f"Upgrade shadowclone-hub on {machine}, then restart `{job}` there, as "
        "`shadowclone-hub service` does."
    )


def why_refused(node: str, protocol: int) -> str:
    """Say why this hub refuses a node that speaks `protocol`, and which of the two to upgrade."""
    if protocol < PROTOCOL:
        release = "an older"
        advice = upgrade_advice(node, "link")
    else:
        release = "a newer"
        advice = upgrade_advice("the hub's machine", "serve")
    return (
        f"The hub refuses the node {node}, which runs {release} release. Its clones go on. {advice}"
    )


def why_not_served(url: str, protocol: int) -> str:
    """Say why a hub that speaks `protocol` takes no call from here, and which end to upgrade."""
    if protocol < PROTOCOL:
        advice = upgrade_advice("the hub's machine", "serve")
        return f"The hub at {url} runs an older release. {advice}"
    advice = upgrade_advice("this machine", "link")
    return f"The hub at {url} runs a newer release. {advice} Restart a running `mcp` too."
