"""What became of a frame. Every frame is counted under exactly one of these."""

DECODED, NOT_IP, LINK_TYPE, TRUNCATED, MALFORMED, GTPU_SIGNALLING, TUNNEL_FRAGMENT, HELD = range(8)

IGNORED = {
    NOT_IP: "not_ip",
    LINK_TYPE: "link_type",
    TRUNCATED: "truncated",
    MALFORMED: "malformed",
    GTPU_SIGNALLING: "gtpu_signalling",
    TUNNEL_FRAGMENT: "tunnel_fragment",
}
"""Outcomes that add nothing to any flow. `HELD` fragments move on to `DECODED` or `TUNNEL_FRAGMENT`."""
