"""Bundles that take a public dataset's columns, and yet work on a link."""
