"""Who is behind an address or a tunnel, from PFCP and from configuration.

Start at `tracker`. For each `batch`, `pfcp` reads messages, `procedures` applies them to the `table`, and
`tagging` gives every other packet its session. `description` names one in an alert, and `journal` saves them.
"""
