"""Code that runs in the peers' own environment, which has no autoctr."""
