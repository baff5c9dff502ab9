"""These run on every rank of an mpiexec launch."""

import numpy as np
import pytest
from mpi4py import MPI
from oracles import twonorm

import wadmm as wa
from wadmm.learn import MeanFieldClassifier
from wadmm.learn.fitting import Recipe, fit
from wadmm.runtime.dispatch import Venue

pytestmark = pytest.mark.mpi
WORLD = MPI.COMM_WORLD
X, Y = twonorm(1200)


@pytest.mark.parametrize("order", [np.arange(len(Y)), np.argsort(Y)])
def test_predictions_do_not_depend_on_the_shards(order):
    alone = fit(X, Y, True, Recipe(random_state=0), Venue(None, MPI.COMM_SELF))
    mine, model = np.array_split(order, WORLD.size)[WORLD.rank], MeanFieldClassifier(random_state=0)
    for rows, local in ((order, False), (mine, True)):
        shared = model.fit(X[rows], Y[rows], local=local).network_
        assert shared.settings["ranks"] == WORLD.size
        assert np.abs(shared.outputs(X) - alone.outputs(X)).max() < 1e-5


def test_one_bad_shard_raises_everywhere():
    with pytest.raises(wa.InputError, match="NaN"):
        MeanFieldClassifier().fit(X * (np.nan if WORLD.rank == WORLD.size - 1 else 1), Y, local=True)
