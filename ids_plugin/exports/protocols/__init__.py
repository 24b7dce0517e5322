"""NetFlow, IPFIX and sFlow. `listener` and `messages` find messages, and `collector` makes records."""
