"""From a policy to running commands."""

from shadowclone_hub.sandbox.policy import Ask, Box, FullBox, Policy, Share, Shop

__all__ = ["Ask", "Box", "FullBox", "Policy", "Share", "Shop"]
