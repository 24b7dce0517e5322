"""Reproduces the counter-inspection paper: `python -m training.study --help`."""
