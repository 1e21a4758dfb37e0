import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def pytest_collection_finish():
    # Compiling makes millions of objects, and each full collection would walk every library loaded.
    gc.freeze()
    gc.set_threshold(50_000, 10, 10)


@pytest.fixture(scope="session")
def data_folder():
    """The folder of outside data that FASTML_DATA names: nist/, bif/, tables/ and csv/."""
    if not os.environ.get("FASTML_DATA"):
        pytest.skip("needs the outside data that FASTML_DATA names")
    return Path(os.environ["FASTML_DATA"])
