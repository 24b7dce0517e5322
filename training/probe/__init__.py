"""The recipe for the default model."""
