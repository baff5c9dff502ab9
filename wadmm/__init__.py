"""Distributed Wasserstein consensus ADMM: minimise a sum of functionals over probability measures."""

from wadmm import learn
from wadmm.bridges.bridge import bridge
from wadmm.bridges.kuramoto import Kuramoto, VonMises
from wadmm.bridges.steer import steer
from wadmm.dynamics.torus import Torus
from wadmm.errors import InputError, LaunchError, NotConverged, RankError, ServiceError, StorageError
from wadmm.files.arrays import File
from wadmm.problems.barycenter import barycenter
from wadmm.problems.distance import distance
from wadmm.problems.flow import flow
from wadmm.problems.propagate import propagate
from wadmm.problems.solve import solve
from wadmm.results.bridge import Bridge
from wadmm.results.network import Network
from wadmm.results.result import load
from wadmm.results.solution import Solution
from wadmm.results.trajectory import Trajectory
from wadmm.runtime import world as _world
from wadmm.runtime.pool import Pool
from wadmm.runtime.watching import State
from wadmm.runtime.world import is_root
from wadmm.service.client import Client
from wadmm.spaces.cloud import Cloud
from wadmm.spaces.cost import Cost
from wadmm.spaces.fields import Lazy, Samples
from wadmm.spaces.grid import Grid
from wadmm.summands.check import check_summand
from wadmm.summands.congestion import Congestion
from wadmm.summands.entropy import Entropy
from wadmm.summands.interaction import Interaction
from wadmm.summands.likelihood import Likelihood
from wadmm.summands.potential import Potential
from wadmm.summands.power_law import PowerLaw
from wadmm.summands.summand import Summand
from wadmm.summands.transport import Transport
from wadmm.version import __version__

__all__ = [
    "Bridge",
    "Client",
    "Cloud",
    "Congestion",
    "Cost",
    "Entropy",
    "File",
    "Grid",
    "InputError",
    "Interaction",
    "Kuramoto",
    "LaunchError",
    "Lazy",
    "Likelihood",
    "Network",
    "NotConverged",
    "Pool",
    "Potential",
    "PowerLaw",
    "RankError",
    "Samples",
    "ServiceError",
    "Solution",
    "State",
    "StorageError",
    "Summand",
    "Torus",
    "Trajectory",
    "Transport",
    "VonMises",
    "__version__",
    "barycenter",
    "bridge",
    "check_summand",
    "distance",
    "flow",
    "is_root",
    "learn",
    "load",
    "propagate",
    "solve",
    "steer",
]

_world.guard_script()
