"""Seeded random problems for every solver, at default settings, each judged without the solver.

A trial returns its error over what is allowed, or raises `NotConverged`.
"""

from functools import partial

import numpy as np
from gaussians import evolved, gaussian, gaussian_bridge, linear, random_linear_bridge
from oracles import l1, local_minimiser, log_kernel, regrouped
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, xlogy

import wadmm as wa


class Quartic(wa.Summand):
    """A user's own: weight·(∫f dμ)⁴."""

    def __init__(self, weight, field):
        self.weight, self.field = weight, field

    def value(self, mass, space):
        return self.weight * np.sum(mass * self.field) ** 4

    def first_variation(self, mass, space):
        return 4 * self.weight * np.sum(mass * self.field) ** 3 * self.field


def random_space(rng, length):
    """A space, its points in units of the length, and its log kernel as a function of ε."""
    kind, axes = rng.choice(["grid", "grid", "cloud", "cost"]), rng.choice([1, 1, 2, 2, 3, 10])
    if kind == "grid":
        shape = rng.integers(4, [0, 120, 18, 8][min(axes, 3)], min(axes, 3))
        grid = wa.Grid(
            [(-length, length * rng.uniform(0.5, 2)) for _ in shape], shape, rng.random(len(shape)) < 0.2
        )
        return grid, grid.points / length, lambda epsilon: log_kernel(grid, grid, epsilon)
    points = rng.normal(0, 0.7 / axes**0.5, (rng.integers(10, 200), axes))
    squares = cdist(points, points, "sqeuclidean") * length**2
    volumes = rng.uniform(0.3, 3, len(points)) if rng.random() < 0.5 else None
    space = wa.Cloud(length * points, volumes) if kind == "cloud" else wa.Cost(squares)
    return space, points, lambda epsilon: -squares / (2 * epsilon)


def bump(rng, points):
    return np.exp(-((points - rng.uniform(-0.7, 0.7, points.shape[1])) ** 2).sum(1) / rng.uniform(0.05, 1))


def transport_slope(pull, log_plan, source, volume, mass):
    """The first variation of the entropic cost from a source, less its entropy, by plain Sinkhorn steps."""
    log_source, log_mass, v = np.log(source / source.sum()), np.log(mass + 1e-300), np.zeros(len(mass))
    for _ in range(20_000):
        before, u = v, log_source - logsumexp(log_plan + v + log_mass, axis=1)
        v = -logsumexp(log_plan + u[:, None], axis=0)
        if mass @ abs(v - before) < 1e-9:
            break
    return pull * (v + np.log(volume))


def steady(seed):
    """A convex mixture. With the other terms linearised, the local ones bound the objective's error."""
    rng = np.random.default_rng(seed)
    length, energy = 10 ** rng.uniform(-3, 3, 2)
    space, points, kernel = random_space(rng, length)
    volume, size = np.full(space.size, space.cell_volume), space.size

    def chance(share):
        return rng.random() < share

    def field(values):
        return values.reshape(space.shape)

    potential = energy * (
        rng.uniform(0, 2) * (points**2).sum(1) + np.sin(points @ rng.normal(0, 3, points.shape[1]))
    )
    potential[(rng.random(size) < 0.1) & chance(0.2)] = np.inf
    summands, slopes, local = (
        [wa.Potential(field(potential))],
        [lambda mass: potential],
        {"entropy": 0, "powers": []},
    )
    if chance(0.6):
        summands.append(wa.Entropy(weight := energy * 10 ** rng.uniform(-2.5, 1)))
        local["entropy"] += weight
    if chance(0.35):
        m = rng.choice([1.5, 2, 3])
        local["powers"].append((energy * 10 ** rng.uniform(-2.5, 0.5) * volume.sum() ** (m - 1), m))
        summands.append(wa.PowerLaw(*local["powers"][0]))
    if chance(0.3):
        summands.append(wa.Congestion(local.setdefault("cap", rng.uniform(2, 8) / volume.sum())))
    if chance(0.4):
        repulsion = (
            energy
            * 10 ** rng.uniform(-1, 1.5)
            * np.exp(-(cdist(points, points) ** rng.choice([1, 2])) * rng.uniform(1, 9))
        )
        summands.append(wa.Interaction(repulsion))
        slopes.append(lambda mass: repulsion @ mass)
    if chance(0.3):
        blur = np.array([bump(rng, points) for _ in range(rng.integers(3, 40))]) + 1e-3
        counts = energy * 10 ** rng.uniform(-1, 2) * (shares := blur @ bump(rng, points)) / shares.sum()
        summands.append(wa.Likelihood(blur, counts))
        slopes.append(lambda mass: -counts / (blur @ mass) @ blur)
    if chance(0.2):
        summands.append(own := Quartic(energy * 10 ** rng.uniform(-1, 1), field(points[:, 0] + 0.3)))
        slopes.append(lambda mass: own.first_variation(field(mass), space).ravel())
    for _ in range(rng.choice([0, 0, 1, 2])):
        target, weight, epsilon = (
            bump(rng, points),
            energy * 10 ** rng.uniform(-1, 1) / length**2,
            10 ** rng.uniform(-1.5, -0.5) * length**2,
        )
        summands.append(wa.Transport(field(target), weight, epsilon, debias="none"))
        local["entropy"] += (pull := 2 * weight * epsilon)
        slopes.append(partial(transport_slope, pull, kernel(epsilon), target, volume))
    if not (local["entropy"] or local["powers"]):
        local["entropy"] = 1e-7 * energy  # only to break ties in the bound

    mass = wa.solve(regrouped(summands, rng), space).mass.ravel()
    slope = sum(each(mass) for each in slopes)

    def value(mass):
        density = mass / volume
        powers = sum(weight / (m - 1) * volume @ density**m for weight, m in local["powers"])
        return mass @ np.where(mass > 0, slope, 0) + local["entropy"] * xlogy(mass, density).sum() + powers

    assert abs(mass.sum() - 1) < 1e-9
    assert (mass <= local.get("cap", np.inf) * volume * (1 + 1e-9)).all()
    best = local_minimiser(slope, volume, **local)
    return (value(mass) - value(best / best.sum())) / (1e-3 * energy)


def barycenter(seed):
    """Against plain Bregman projections on the dense kernel."""
    rng = np.random.default_rng(seed)
    space, points, kernel = random_space(rng, length := 10 ** rng.uniform(-3, 3))
    inputs = np.array(
        [bump(rng, points) * (rng.random(space.size) < 0.8) + 1e-200 for _ in range(rng.integers(1, 7))]
    )
    weights, epsilon = rng.dirichlet(np.ones(len(inputs))), 10 ** rng.uniform(-2, -0.5) * length**2
    found = wa.barycenter(inputs.reshape(-1, *space.shape), weights, space, epsilon=epsilon, debias="none")
    plan, scalings = np.exp(kernel(epsilon)) + 1e-250, np.ones(inputs.shape)
    for _ in range(50_000):
        reached = inputs / inputs.sum(1, keepdims=True) / (scalings @ plan.T) @ plan
        before, scalings = scalings, (mass := np.exp(weights @ np.log(reached))) / reached
        if (abs(before * reached - mass).sum(1) < 1e-8).all():
            break
    return l1(found.mass.ravel(), mass) / 1e-3


def _ornstein_uhlenbeck(seed):
    rng = np.random.default_rng(seed)
    axes, length, time = rng.integers(1, 3), 10 ** rng.uniform(-3, 3), 10 ** rng.uniform(-3, 3)
    grid = wa.Grid([(-4 * length, 4 * length)] * axes, rng.integers(60, 80, axes) * (3 - axes))
    start = gaussian(rng.uniform(-1, 1, axes) * length, rng.uniform(0.4, 0.6, axes) * length)
    return (
        rng,
        grid,
        start,
        time * np.sort(rng.uniform(0.02, 2, 3)),
        rng.uniform(0.15, 0.4) * length**2 / time,
        1 / time,
    )


def flow(seed):
    rng, grid, start, times, diffusion, rate = _ornstein_uhlenbeck(seed)
    rates = rate * rng.uniform(0.7, 2, len(grid.shape))
    wells = [wa.Potential(k * x**2 / 2) for k, x in zip(rates, grid.coords, strict=True)]
    path = wa.flow(regrouped([*wells, wa.Entropy(diffusion)], rng), grid, start, times)
    exact = (evolved(start, -np.diag(rates), diffusion * np.eye(len(rates)), t).on(grid) for t in times)
    return max(map(l1, path.mass, exact)) / 5e-3


def propagate(seed):
    rng, grid, start, times, diffusion, rate = _ornstein_uhlenbeck(seed)
    axes = len(grid.shape)
    matrix, diffusions = (
        rate * (rng.normal(0, 0.25, (axes, axes)) - 1.2 * np.eye(axes)),
        diffusion * rng.uniform(0.7, 1, axes),
    )
    path = wa.propagate(grid, start, times, drift=linear(matrix), diffusion=diffusions)
    return (
        max(map(l1, path.mass, (evolved(start, matrix, np.diag(diffusions), t).on(grid) for t in times)))
        / 5e-3
    )


def bridge(seed):
    arguments, options, cost, at = random_linear_bridge(seed)
    found, time = wa.bridge(*arguments, **options), 0.41 * arguments[3]
    return max(abs(found.cost / cost - 1) / 0.01, l1(found.mass(time), at(time).on(found.space)) / 0.03)


def steer(seed):
    """An affine problem, with bounds that do not bind."""
    rng = np.random.default_rng(seed)
    length, horizon, gain = 10 ** rng.uniform(-2, 2, 3)
    start, end = (
        gaussian(mean * length, rng.uniform(0.3, 0.5) * length) for mean in rng.uniform([-1, 0.3], [0, 1])
    )
    rate, diffusion = rng.normal(0, 0.5) / horizon, rng.uniform(0.05, 0.3) * length**2 / horizon
    most = rng.uniform(10, 30) * length / horizon / gain
    grid, model = (
        wa.Grid((-3.5 * length, 3.5 * length), rng.integers(100, 160)),
        lambda t, x, u: rate * x + gain * u,
    )
    found = wa.steer(grid, start, end, horizon, drift=model, diffusion=diffusion, controls=(-most, most))
    return (
        abs(found.cost / gaussian_bridge(start, end, rate, gain, diffusion / gain**2, horizon)[0] - 1) / 0.02
    )


def steer_anything(seed):
    """The target is where some feedback leads, so it can be reached, and for no more than that costs."""
    rng = np.random.default_rng(seed)
    axes, inputs, horizon = 1 + (seed % 5 == 4), rng.integers(1, 3), rng.uniform(0.5, 3)
    grid = wa.Grid([(-3, 3)] * axes, rng.integers(60, 120) if axes == 1 else (26, 24), rng.random(axes) < 0.3)
    weights, gains, floor = rng.normal(0, 1, (4, axes)), rng.normal(0, 1, (2, inputs)), rng.uniform(0.05, 0.3)

    def drift(t, *xu):
        x, u = xu[:axes], xu[axes:]
        return [
            a * np.tanh(u[k % inputs]) + b * np.sin(x[k - 1] + c * u[-1] + d * t) / 2
            for k, (a, b, c, d) in enumerate(weights.T)
        ]

    def diffusion(t, *xu):
        return floor * axes * (1 + np.sin(xu[0] + xu[-1]) / 2)

    def policy(t, *x):
        return [0.7 * np.sin(a * x[0] + b + t) for a, b in gains.T]

    def closed(law):
        return lambda t, *x: law(t, *x, *policy(t, *x))

    start, times = gaussian(rng.uniform(-1, 1, axes), 0.6), np.linspace(0, horizon, 41)
    path = wa.propagate(grid, start, times, drift=closed(drift), diffusion=closed(diffusion))
    rates = [
        np.sum(mass * np.square(policy(t, *grid.coords))) / 2
        for t, mass in zip(times, path.mass, strict=True)
    ]
    found = wa.steer(
        grid, start, path.mass[-1], horizon, drift=drift, diffusion=diffusion, controls=[(-2, 2)] * inputs
    )
    return max(found.cost / np.trapezoid(rates, times) / 1.05, l1(found.mass(horizon), path.mass[-1]) / 0.03)


TRIALS = {steady: 600, barycenter: 150, flow: 40, propagate: 60, bridge: 150, steer: 40, steer_anything: 40}
"""How many of each the benchmark runs."""
