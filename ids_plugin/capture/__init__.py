"""Frames from capture files and from interfaces."""
