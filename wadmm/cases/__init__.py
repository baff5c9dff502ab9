"""The built-in case studies."""

from collections.abc import Callable

from wadmm.cases import (
    annulus,
    assembly,
    barenblatt,
    chiplet,
    crowd,
    fokker_planck,
    learning,
    oscillators,
    shapes,
    transients,
)
from wadmm.results.report import Report
from wadmm.runtime.pool import Pool

CASES: dict[str, Callable[[Pool | None], Report]] = {
    "fokker-planck": fokker_planck.run,
    "annulus": annulus.run,
    "shapes": shapes.run,
    "fokker-planck-flow": transients.fokker_planck_flow,
    "annulus-flow": transients.annulus_flow,
    "barenblatt": barenblatt.run,
    "crowd": crowd.run,
    "chiplet": chiplet.run,
    "wdbc": learning.wdbc,
    "digits": learning.digits,
    "sinusoid": learning.sinusoid,
    "kuramoto": oscillators.first_order,
    "kuramoto-sharp": oscillators.sharp,
    "kuramoto-inertial": oscillators.second_order,
    "kuramoto-four": oscillators.four,
    "colloid": assembly.colloid,
    "synthetic-assembly": assembly.synthetic,
}
"""Each takes the ranks to run on. Its docstring, or else its module's, describes it in a line."""

FLOWS = ("fokker-planck-flow", "annulus-flow", "barenblatt", "crowd", "chiplet")
BRIDGES = (
    "kuramoto",
    "kuramoto-sharp",
    "kuramoto-inertial",
    "kuramoto-four",
    "colloid",
    "synthetic-assembly",
)
