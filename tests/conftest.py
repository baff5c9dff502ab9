import os

import pytest

import wadmm as wa

os.environ["MPLBACKEND"] = "agg"


def pytest_addoption(parser):
    parser.addoption("--cluster", action="store_true", help="run the tests that need root and Slurm")


def pytest_ignore_collect(collection_path, config):
    """Tests in ranks/ need a launcher, and test_mpirun.py starts one for them."""
    option = {"ranks": "--with-mpi", "cluster": "--cluster"}.get(collection_path.name)
    return True if option and not config.getoption(option) else None


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def pool():
    with wa.Pool(3) as ranks:
        yield ranks
