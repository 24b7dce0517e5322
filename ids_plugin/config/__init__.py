"""The configuration file: reading it, and describing it."""
