"""The recipes of the two NSL-KDD bundles."""
