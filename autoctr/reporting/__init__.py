"""Showing a study: in the terminal, as tables, as an HTML page, and in optuna-dashboard."""
