import os

import pytest


def require(condition, reason):
    """Skip where something outside the project is absent. CI must have it all, so fail there."""
    if condition:
        return
    if os.environ.get("CI"):
        pytest.fail(f"CI may not skip: {reason}")
    pytest.skip(reason)
