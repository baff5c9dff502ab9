"""python -m benchmarks [SUITE[:BENCHMARK]...] prints one Markdown table row for each measurement."""

import importlib
import sys

SUITES = ["steady", "accuracy", "barycenters", "flows", "bridges", "learning", "service"]

print("| Benchmark | wadmm | Compared with | Result | Target |\n|---|---|---|---|---|")
for choice in sys.argv[1:] or SUITES:
    name, _, only = choice.partition(":")
    suite = importlib.import_module(f"benchmarks.{name}")
    for benchmark in [getattr(suite, only)] if only else suite.BENCHMARKS:
        for row in benchmark():
            print("|", " | ".join(row), "|", flush=True)
