"""Recipes that rebuild the shipped models, and the lab that records their traffic."""
