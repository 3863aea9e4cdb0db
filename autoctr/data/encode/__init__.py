"""Encoders, fitted on training rows, that turn columns into small integers."""
