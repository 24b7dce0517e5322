"""More cores, more machines, and what to leave out when there are not enough."""
