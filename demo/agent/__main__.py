"""The demo's agent, which has a script in place of a model. It needs only the standard library.

wires.py speaks to the hub, stories.py chooses and plays a turn, and edits.py holds what it writes.
"""

import sys

from stories import play
from wires import AcpWire, ClaudeWire

if "--version" in sys.argv:
    print("2.1.358 (the demo's stand-in)")
else:
    (AcpWire if "--acp" in sys.argv else ClaudeWire)().serve(play)
