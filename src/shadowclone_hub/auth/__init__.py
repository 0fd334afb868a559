"""Who may come in: pairing codes, clients, consents, grants and node tokens. No HTTP."""
