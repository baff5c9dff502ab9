import os

import pytest

import wadmm as wa

os.environ["MPLBACKEND"] = "agg"


def pytest_ignore_collect(collection_path, config):
    """Tests in ranks/ need a launcher, and test_mpirun.py starts one for them."""
    return True if collection_path.name == "ranks" and not config.getoption("--with-mpi") else None


@pytest.fixture(scope="session")
def pool():
    with wa.Pool(3) as ranks:
        yield ranks
