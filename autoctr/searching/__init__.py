"""Proposing designs, running them as trials on Ray Tune, and pruning them with Optuna."""
