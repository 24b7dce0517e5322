"""Flagged flows to incidents that open, update and close."""
