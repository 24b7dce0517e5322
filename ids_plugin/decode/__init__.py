"""Frames to packets: link layers, IP, tunnels and fragments."""
