"""python -m benchmarks [SUITE[:BENCHMARK]...] prints one Markdown table row for each measurement."""

import importlib
import sys

SUITES = ["steady", "accuracy", "barycenters"]

print("| Benchmark | wadmm | Compared with | Result | Target |\n|---|---|---|---|---|")
for choice in sys.argv[1:] or SUITES:
    name, _, only = choice.partition(":")
    for benchmark in importlib.import_module(f"benchmarks.{name}").BENCHMARKS:
        if only in ("", benchmark.__name__):
            for row in benchmark():
                print("|", " | ".join(row), "|", flush=True)
