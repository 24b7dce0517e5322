"""Fitting, choosing and scoring models.

`sources` reads `--data` into a `table`: datasets through `sheet`, and captures through `examples`.
`fit` fits models on it, and `export` turns them into arrays. `train`, `sweep`, `evaluate` and `adapt` are the
commands, and `display` and `plane` show their results.
"""
