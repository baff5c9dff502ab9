"""python -m benchmarks [SUITE[:BENCHMARK]...] prints a Markdown table for each suite."""

import importlib
import sys

SUITES = [
    "steady",
    "accuracy",
    "barycenters",
    "flows",
    "bridges",
    "learning",
    "service",
    "dissertation",
    "interfaces",
]
HEADER = "Benchmark", "wadmm", "Compared with", "Result", "Target"

for choice in sys.argv[1:] or SUITES:
    name, _, only = choice.partition(":")
    suite = importlib.import_module(f"benchmarks.{name}")
    header = getattr(suite, "HEADER", HEADER)
    print("\n|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for benchmark in [getattr(suite, only)] if only else suite.BENCHMARKS:
        for row in benchmark():
            print("|", " | ".join(row), "|", flush=True)
