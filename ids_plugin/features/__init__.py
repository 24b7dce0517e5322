"""Flow records to the rows that a model judges."""
