"""From particles' positions to a model: Steinhardt order parameters by freud, a CSV file, and `fit_sde`.

It needs `pip install freud-analysis gsd`. `synthetic_run` stands in for molecular dynamics: put your own
GSD files, and the controls that each was run with, in its place.
"""

import csv

import freud
import gsd.hoomd
import numpy as np

import wadmm as wa


def order_parameters(frame):
    """⟨C₁₀⟩ and ⟨C₁₂⟩, over each particle's Voronoi neighbours."""
    system = frame.configuration.box, frame.particles.position
    neighbours = freud.locality.Voronoi().compute(system).nlist
    return freud.order.Steinhardt([10, 12]).compute(system, neighbours).particle_order.mean(0)


def synthetic_run(name, temperature, rng):
    """A BCC crystal whose particles wander from their sites, the further the hotter it is."""
    box, sites = freud.data.UnitCell.bcc().generate_system(3)
    offsets = np.zeros(sites.shape)
    with gsd.hoomd.open(name, "w") as file:
        for step in range(30):
            frame = gsd.hoomd.Frame()
            offsets = 0.9 * offsets + rng.normal(0, 0.03 * temperature**0.5, sites.shape)
            frame.configuration.step, frame.configuration.box = step, [*box.L, 0, 0, 0]
            frame.particles.N, frame.particles.position = len(sites), box.wrap(sites + offsets)
            file.append(frame)
    return name


rng = np.random.default_rng(0)
runs = {synthetic_run(f"run-{k}.gsd", heat, rng): heat for k, heat in enumerate(np.linspace(0.2, 1, 8))}

with open("runs.csv", "w", newline="") as table:
    rows = csv.writer(table)
    rows.writerow(["run", "t", "c10", "c12", "temperature"])
    for name, temperature in runs.items():
        with gsd.hoomd.open(name) as frames:
            rows.writerows(
                [name, frame.configuration.step, *order_parameters(frame), temperature] for frame in frames
            )

data = wa.learn.read_trajectories("runs.csv", states=["c10", "c12"], controls=["temperature"], run="run")
print(wa.learn.fit_sde(*data, steps=500))
