"""Detection from flow exports, compared with detection from packets."""
