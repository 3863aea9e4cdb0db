"""From a config and encoded arrays to weights and scores."""
