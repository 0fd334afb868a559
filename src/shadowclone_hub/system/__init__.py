"""Other programs that the hub works with: Tailscale, service managers and ntfy."""
