import subprocess
import sys

SCRIPT = """
import sys
from shadowclone_hub.base.imports import spare_unused_sdk_modules
spare_unused_sdk_modules()
import shadowclone_hub.serve
print(sorted({"cryptography", "mcp.client"} & set(sys.modules)))
from mcp import Client
from mcp.server import MCPServer
print(Client.__name__, MCPServer.__name__)
"""


def test_a_hub_loads_no_client_of_the_sdk_but_the_sdk_stays_whole():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[]\nClient MCPServer\n", "")
