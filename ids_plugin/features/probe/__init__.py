"""The `probe` schema: what any flow source knows of a flow, and of the hosts at its ends."""
