"""The built-in case studies."""

from collections.abc import Callable

from wadmm.cases import annulus, barenblatt, chiplet, crowd, fokker_planck, learning, shapes, transients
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
}
"""Each takes the ranks to run on. Its docstring, or else its module's, describes it in a line."""

FLOWS = ("fokker-planck-flow", "annulus-flow", "barenblatt", "crowd", "chiplet")
