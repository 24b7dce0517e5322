"""What someone who mistyped a name probably meant."""

import difflib
from collections.abc import Collection


def suggestion(typed: str, known: Collection[str]) -> str:
    """The remedy half of an error message."""
    by_lower_case = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(typed.lower(), by_lower_case, n=1)
    return f"did you mean {by_lower_case[nearest[0]]!r}?" if nearest else f"use one of: {', '.join(known)}"
