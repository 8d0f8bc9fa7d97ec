"""What to do when a test's program or data is absent."""

import os

import pytest


def cannot_run(reason):
    (pytest.fail if os.environ.get("LEASTWISE_REQUIRE_ALL") else pytest.skip)(reason)
