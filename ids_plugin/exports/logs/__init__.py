"""Flow logs in text. A format is one file here, and one line in registry.py."""
