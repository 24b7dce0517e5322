"""Made-up traffic, written to capture files only."""
