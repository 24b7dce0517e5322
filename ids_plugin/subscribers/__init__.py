"""Who is behind an address or a tunnel, from PFCP and from configuration."""
