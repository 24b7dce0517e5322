"""Model bundles, and the verdicts that they give on rows."""
