"""The user's own frame, whose names formulas see and at which warnings point."""

import inspect
from collections.abc import Mapping
from typing import Any

from patsy import EvalEnvironment


def caller_depth() -> int:
    """Count the frames from the calling function out to the first one outside this package."""
    depth, frame = -1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("structreg.") and frame.f_code.co_filename[0] != "<":
        depth, frame = depth + 1, frame.f_back
    return depth


def caller_names() -> Mapping[str, Any]:
    """Return the names visible to the nearest caller outside this package."""
    return EvalEnvironment.capture(caller_depth()).namespace
