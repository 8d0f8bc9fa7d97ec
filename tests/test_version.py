from importlib.metadata import version

import leastwise as lw


def test_the_version_is_the_installed_one():
    assert lw.__version__ == version("leastwise")
