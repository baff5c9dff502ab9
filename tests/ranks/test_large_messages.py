"""Messages past the limit of one MPI call. The limit is lowered here, and met in full in test_mpirun.py."""

import numpy as np
import pytest
from mpi4py import MPI

from wadmm.runtime import mpi

pytestmark = pytest.mark.mpi


def test_collectives_go_in_pieces(monkeypatch):
    monkeypatch.setattr(mpi, "MOST_BYTES", 100)
    comm, values = mpi.wrap(MPI.COMM_WORLD), np.arange(77.0).reshape(7, 11)
    assert np.array_equal(comm.sum(values + comm.rank), comm.size * (values + (comm.size - 1) / 2))
    assert np.array_equal(comm.max(values + comm.rank), values + comm.size - 1)
    assert np.array_equal(comm.broadcast(values + comm.rank), values)
    assert [each[0, 0] for each in comm.gather(values + comm.rank)] == list(range(comm.size))
