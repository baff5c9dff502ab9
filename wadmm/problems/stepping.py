"""Adaptive, second-order time stepping."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from wadmm.checks import Array
from wadmm.consensus.support import Support
from wadmm.problems.implicit_step import KERNEL_WIDTH, Effort, Forces, ImplicitStep, Outcome, StepFailed
from wadmm.problems.limiter import Limiter
from wadmm.results.trajectory import Recorder
from wadmm.runtime.checkpoints import Keeper
from wadmm.runtime.driver import Driver
from wadmm.spaces.stencil import Stencil
from wadmm.summands.terms import Terms

_MOST_GROWTH, _MOST_SHRINKING = 3.0, 0.2
_SURVEYED = 20  # times at which a varying potential is sampled, and the fewest steps if time matters to it
_RETRIES = 3  # of a step that does not converge, each five times shorter


class Moment(NamedTuple):
    """The state at one time."""

    time: float
    mass: Array
    energy: float
    forces: Forces
    ceiling: Array | float = math.inf


class Attempt(NamedTuple):
    """A step: where it ends, how far it moves in L1, how far its two estimates differ, and what follows."""

    moment: Moment
    change: float
    difference: float
    excess: float
    """Its error over the error that is allowed."""
    next_length: float


class Stepping:
    """Each step is taken whole and in two halves. Their difference extrapolates, and estimates the error.

    The driver runs it. The recorder is given the mass and the energy at each of ``times``.
    """

    def __init__(
        self,
        driver: Driver,
        support: Support,
        stencil: Stencil,
        limiter: Limiter,
        implicit: ImplicitStep,
        initial: Array,
        times: Array,
        tol: float,
        recorder: Recorder,
    ) -> None:
        comm, self._cover = driver.comm, driver.cover
        self._comm, self._support, self._stencil, self._limiter = comm, support, stencil, limiter
        self._implicit, self._times, self._tol, self._recorder = implicit, times, tol, recorder
        self._own = own = sum(implicit.own.values(), Terms(stencil.grid))
        self._varies = varies = bool(comm.total(len(own.varying)))
        self._descends = not (implicit.has_targets or varies)
        unknown = len(own.likelihoods) + sum(not part.quadratic for part in own.smooth)
        self._drift_is_known = not (implicit.has_targets or comm.total(unknown))
        self.count, self.residual = 0, 0.0
        self.failure: str | None = None
        self._length, self._change, self._pace, self._travelled = 0.0, 1.0, math.inf, 0.0
        first = implicit.begin(initial, 0.0)
        self._now = Moment(0.0, initial, self._energy(0.0, initial, first), first.forces)
        self._forced_crossing = self._survey() if varies and times[-1] else math.inf
        self._forced = self._forced_crossing < math.inf

    def start(self, saved: Keeper | None) -> None:
        """Take up a checkpoint if its snapshots are to be had, and otherwise begin at the beginning."""
        if not (saved and self._recorder.restore(saved)):
            self._recorder.begin()
            self._deliver(self._now)
            return
        state = saved.read(["figures", "now", "shown"])
        count, iterations, self._length, self._change, self._pace, self._travelled, *moments = state[
            "figures"
        ].tolist()
        self.count, self._implicit.iterations = int(count), int(iterations)
        (mass, ceiling), forces = state["now"], self._implicit.begin(state["now"][0], moments[0]).forces
        self._now = Moment(moments[0], mass, moments[1], forces, ceiling)
        self._shown = Moment(moments[2], state["shown"], moments[3], forces)

    def stored(self) -> dict[str, Any]:
        """The state after the last whole step, which the root alone needs to give."""
        now, shown, snapshots = self._now, self._shown, self._recorder.stored()
        figures = [
            self.count,
            self._implicit.iterations,
            self._length,
            self._change,
            self._pace,
            self._travelled,
        ]
        figures += [now.time, now.energy, shown.time, shown.energy]
        state = {
            "figures": np.array(figures),
            "now": np.broadcast_arrays(now.mass, now.ceiling),
            "shown": shown.mass,
        }
        return state | snapshots if self._comm.is_root else {}

    @property
    def finished(self) -> bool:
        return self._recorder.taken == len(self._times) or self.failure is not None

    @property
    def time(self) -> float:
        return self._shown.time

    def step(self) -> None:
        try:
            attempt, wanted = self._find_step()
        except StepFailed as failure:
            self.failure = f"the time step from t = {self._now.time:g} did not converge: {failure}"
            return
        new, self.residual = attempt.moment, attempt.difference
        if self._varies:
            self._cover((self._now.time + new.time) / 2, new.time)
        if self._descends and new.energy > self._shown.energy:  # only the solver's own error is left
            new = self._shown._replace(time=new.time, forces=new.forces, ceiling=math.inf)
        if self._comm.agreed(new.time - self._now.time > wanted / 3):  # or it only serves its snapshot
            self._length = attempt.next_length
            self._change, self._travelled = attempt.change, self._travelled + attempt.change
            self._pace, self._now = attempt.change / (new.time - self._now.time), new
        self.count += 1
        self._deliver(new)

    def _find_step(self) -> tuple[Attempt, float]:
        """An acceptable step towards the next snapshot, and how long a step the error would have allowed."""
        now, goal = self._now, self._times[self._recorder.taken]
        potential, roughness = self._potential(now.time, now.mass), self._stencil.roughness(now.mass)
        crossing = min(self._crossing_time(now.mass, potential), self._forced_crossing)
        crossing, roughness = self._comm.agreed(crossing), self._comm.agreed(roughness)
        # Steps of less than a cell cannot improve a state that the grid does not resolve: they add noise.
        shortest = crossing * min((32 if roughness > 1e-3 else 8) * math.sqrt(self._tol), 1)
        wanted = max(self._length or crossing, shortest)
        wanted = min(wanted, self._times[-1] / _SURVEYED) if self._forced else wanted
        failures, rejected = 0, None
        while True:
            steps_left = max(1, math.ceil((goal - now.time) / wanted - 0.1))
            end = self._comm.agreed(goal - (goal - now.time) * (steps_left - 1) / steps_left)
            try:
                attempt = self._attempt(end, potential, roughness)
            except StepFailed:
                if (failures := failures + 1) > _RETRIES:
                    raise
                wanted = (end - now.time) * _MOST_SHRINKING
                continue
            if self._comm.agreed(attempt.excess < 1.5 or min(wanted, end - now.time) <= shortest):
                return attempt, wanted
            if rejected and self._comm.agreed(attempt.excess > rejected.excess and wanted < crossing):
                return rejected, wanted
            wanted, rejected = max(attempt.next_length, shortest), attempt

    def fraction_done(self) -> float:
        return self.time / self._times[-1]

    def mass(self) -> Array:
        return self._shown.mass.reshape(self._stencil.grid.shape).copy()

    def copies(self) -> dict[int, Array]:
        return self._implicit.splitting.copies()

    def _deliver(self, moment: Moment) -> None:
        self._shown = moment
        while self._recorder.taken < len(self._times) and self._times[self._recorder.taken] <= moment.time:
            self._recorder.add(moment.mass, moment.energy)

    def _attempt(self, end: float, potential: Array, roughness: float) -> Attempt:
        (time, start, _, forces, earlier), tol, length = self._now, self._tol, end - self._now.time
        slack = length / min(self._times[-1], 10 * end) * min(1, self._travelled)
        aim = min(tol / 20, max(min(tol, 1e-2) * max(self._change / 5, roughness), tol / 1e4))
        effort = Effort(aim, max(tol / 3, roughness / 100))
        first = self._implicit(start, time, length / 2, start, forces, effort)
        ahead = np.maximum(2 * first.mass - start, first.mass / 5)
        second = self._implicit(first.mass, time + length / 2, length / 2, ahead, first.forces, effort)
        whole, halves = self._implicit(start, time, length, second.mass, second.forces, effort), second.mass

        difference, change = (self._distance(halves, other) for other in (whole.mass, start))
        beyond_noise = max(difference - 3 * max(aim, second.residual, whole.residual), 0)
        error = beyond_noise**2 / (change + difference + 1e-300)  # that of the extrapolation
        if self._forced:
            before, during, after = (self._potential(time + part * length, start) for part in (0, 0.5, 1))
            error += length / 6 * np.abs(self._stencil.outflow(start, before - 2 * during + after)).sum()
        # Error is allowed for each unit of change and, unless an instability would magnify it, of time.
        growing = change > max(1.05 * self._pace * length, 10 * aim)
        allowed = 0.5 * tol * (change / max(1, self._travelled + change) + (0 if growing else slack))

        ceiling: Array | float = math.inf
        if self._drift_is_known and roughness > 1e-3:
            ceiling = self._limiter.ceiling(start, halves, earlier, potential, length)
        for extrapolated in (np.maximum(2 * halves - whole.mass, 1e-3 * halves), halves):
            mass = self._comm.broadcast(self._limiter(extrapolated, ceiling))
            energy = self._energy(end, mass, second)
            if not self._descends or energy <= self._now.energy:
                break
        ceiling = np.maximum(ceiling, mass) if self._support.caps else ceiling
        growth = min(max(0.85 * math.sqrt(allowed / (error + 1e-300)), _MOST_SHRINKING), _MOST_GROWTH)
        moment = Moment(end, mass, energy, second.forces, ceiling)
        excess, next_length = self._comm.agreed(error / allowed), self._comm.agreed(length * growth)
        return Attempt(moment, change, difference, excess, next_length)

    def _distance(self, one: Array, other: Array) -> float:
        return self._comm.agreed(float(np.abs(one - other).sum()))

    def _survey(self) -> float:
        """The shortest crossing time that the potential will bring, or inf if it ignores the time."""
        mass, changes, crossing = self._now.mass, False, math.inf
        first = self._potential(0.0, mass)
        for time in self._times[-1] * np.linspace(0, 1, _SURVEYED + 1) ** 1.1:  # uneven, to miss no period
            potential = self._potential(time, mass)
            changes |= not np.array_equal(potential, first)
            crossing = min(crossing, self._crossing_time(mass, potential))
        return self._comm.agreed(crossing if changes else math.inf)

    def _energy(self, time: float, mass: Array, near: Outcome) -> float:
        with self._comm.agreeing():
            energy = self._own.frozen(time, mass).value(mass) + near.transport_energy(mass)
        return self._comm.agreed(self._comm.total(energy))

    def _potential(self, time: float, mass: Array) -> Array:
        """The first variation of all that drives a drift."""
        with self._comm.agreeing():
            potential = replace(self._own, entropies=[], powers=[]).frozen(time, mass).slope(mass)
        return self._comm.sum(sum((rows.sum(0) for rows in self._now.forces.targets), potential))

    def _crossing_time(self, mass: Array, potential: Array) -> float:
        """How long drift and diffusion take to move the mass by about a cell."""
        grid = self._stencil.grid
        rises = zip(self._stencil.rises(potential), grid.spacing, strict=True)
        speed = float(mass @ np.sqrt(sum((pair**2).mean(0) / step**2 for pair, step in rises)))
        diffusion, cell = self._support.local.stiffness(mass), math.sqrt(grid.sharp_epsilon)
        rate = diffusion / (KERNEL_WIDTH * cell**2) + speed / (0.7 * cell)
        return 1 / rate if rate else self._times[-1]
