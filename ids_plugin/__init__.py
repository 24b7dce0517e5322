"""Flow-based intrusion detection for mobile networks."""
