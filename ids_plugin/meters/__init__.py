"""Packets to flow records, natively or with NFStream."""
