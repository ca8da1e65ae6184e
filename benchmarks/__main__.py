"""Run the suites named, or all of them, and print each figure as a row of a Markdown table."""

import argparse
import importlib
import pkgutil

from benchmarks import suites
from benchmarks.bench import DATABASES, Bench

SUITES = [module.name for module in pkgutil.iter_modules(suites.__path__)]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
parser.add_argument("--database", choices=DATABASES, help="only this one")
parser.add_argument("--quick", action="store_true", help="a twentieth of each size, to see that it runs")
arguments = parser.parse_args()
if unknown := set(arguments.suites) - set(SUITES):
    parser.error(f"no such suite: {', '.join(unknown)}")

with Bench([arguments.database] if arguments.database else DATABASES, arguments.quick) as bench:
    for name in arguments.suites or SUITES:
        print(f"\n## {name}\n\n| Work | Database | Stockpost | Baseline | Ratio | Goal |\n|---|---|---|---|---|---|")
        importlib.import_module(f"benchmarks.suites.{name}").run(bench)
