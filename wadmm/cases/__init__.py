"""The built-in case studies."""

from wadmm.cases import annulus, fokker_planck, shapes

CASES = {"fokker-planck": fokker_planck, "annulus": annulus, "shapes": shapes}
"""Each module has a one-line docstring, and ``run(ranks)``, which returns a `Report`."""
