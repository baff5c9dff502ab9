"""These run on every rank of an mpiexec launch."""

from functools import partial

import numpy as np
import pytest
from gaussians import gaussian
from mpi4py import MPI
from oracles import l1

import wadmm as wa
from wadmm.cases.oscillators import SHARP, START, network, paired
from wadmm.dynamics import sweeps

pytestmark = pytest.mark.mpi
WORLD = MPI.COMM_WORLD
MODEL = network()
KURAMOTO = {
    "initial": paired(START),
    "final": paired(SHARP),
    "horizon": 1,
    "noise": 1,
    "drift": MODEL.drift,
    "gain": MODEL.gain,
}


def test_a_slab_on_each_rank_agrees_with_one():
    shared, alone = (wa.bridge(MODEL.grid(32), **KURAMOTO, comm=comm) for comm in (WORLD, MPI.COMM_SELF))
    assert (shared.settings["slabs"], alone.settings["slabs"]) == (WORLD.size, 1)
    assert shared.cost == pytest.approx(alone.cost, rel=1e-5)
    assert max(l1(shared.mass(t), alone.mass(t)) for t in (0.25, 0.5, 0.8, 1)) < 1e-5
    assert len(set(WORLD.allgather(shared.cost))) == 1


def test_particles_are_shared_out():
    shared, alone = (
        wa.bridge(wa.Torus(2, 4), **KURAMOTO, steps=24, comm=comm) for comm in (WORLD, MPI.COMM_SELF)
    )
    assert shared.cost == pytest.approx(alone.cost, rel=1e-5)


@pytest.mark.parametrize("periodic", [False, True])
def test_every_rank_sweeps_its_own_strip(periodic, monkeypatch):
    swept, original = [], sweeps.backward
    monkeypatch.setattr(
        sweeps, "backward", lambda values, *rest: swept.append(len(values)) or original(values, *rest)
    )
    solver = partial(
        wa.steer,
        wa.Grid([(-2, 2), (-1, 1)], (30, 6), periodic),
        gaussian([-0.5, 0], [0.4, 9]),
        gaussian([0.5, 0], [0.4, 9]),
        1,
        drift=lambda t, x, y, u: (u + np.sin(u) / 2, 0.1 * periodic),
        diffusion=0.2,
        controls=(-4, 4),
    )
    shared, cells = solver(), WORLD.allgather(max(swept))
    alone = solver(comm=MPI.COMM_SELF)
    assert max(cells) < 180 / WORLD.size + 4 * 6 + 20
    assert shared.cost == pytest.approx(alone.cost, rel=1e-7)
    assert l1(shared.mass(0.5), alone.mass(0.5)) < 1e-7


def test_propagation_by_axes():
    solver = partial(wa.propagate, MODEL.grid(24), paired(SHARP), 0.2, drift=MODEL.drift, diffusion=[1, 2.25])
    assert l1(solver().mass, solver(comm=MPI.COMM_SELF).mass) < 1e-10


def test_an_unreachable_target_is_raised_everywhere():
    with pytest.raises(wa.NotConverged, match="unreachable"):
        wa.steer(
            wa.Grid((-2, 2), 40),
            gaussian(-1, 0.3),
            gaussian(1, 0.3),
            1,
            drift=lambda t, x, u: u,
            diffusion=0.05,
            controls=(-0.5, 0.5),
        )
