"""Flows that another device has metered.

`protocols/` and `logs/` decode them to the one `record`. `source` puts those in time order, and makes flows.
"""
