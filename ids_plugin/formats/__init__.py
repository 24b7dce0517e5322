"""Incidents and health events as text for a SIEM."""
