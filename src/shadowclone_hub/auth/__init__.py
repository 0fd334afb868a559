"""Who may come in. It is all rules over hub.db, with no HTTP.

Anyone may register as a client (`clients`) and open the form (`consents`). Only a code that the
owner made on the hub's machine (`pairing`) approves it. An approval is a grant (`grants`), which
issues tokens and ends if one is used twice. A machine joins with a code of another kind (`nodes`),
which for a pool's member is minted by that pool's secret (`pools`). A program on the hub's machine
has `local_tokens`, and a browser that opens a preview has `preview_passes`.

`callers` says whom a token stands for, `sources` where a request is from, and `lock` shuts everyone
out. `lockouts` tells the owner when a client has lost its way in. `Authority` holds them together.
Only hashes of codes and tokens are stored.
"""
