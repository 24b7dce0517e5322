"""The flow record that every source yields, and the table that builds it."""
