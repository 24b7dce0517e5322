"""Flows that another device has metered: NetFlow, IPFIX, sFlow and flow logs."""
