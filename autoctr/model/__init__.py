"""From an architecture and field ids to logits. It knows nothing of files, devices or optimisers."""
