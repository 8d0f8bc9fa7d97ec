import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _seeded():
    """Estimators with no `random_state` draw from NumPy's global generator."""
    np.random.seed(0)


@pytest.fixture(scope="session")
def reference_data():
    """The folder of other people's data, which is kept outside the project."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("LEASTWISE_REFERENCE_DATA", default))
    if not folder.is_dir():
        stop = pytest.fail if os.environ.get("LEASTWISE_REQUIRE_ALL") else pytest.skip
        stop(f"no reference data in {folder}: set LEASTWISE_REFERENCE_DATA")
    return folder
