"""Run damaged model files through the command line, each in a limited process.

A case passes with a result, or with a clear refusal that leaves its destination as it was.
"""

import argparse
import gc
import io
import multiprocessing
import os
import shlex
import sys
import tempfile
from collections import Counter
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path

# A thread pool does not survive a fork, and is sized when its library is imported.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

from graphwright.cli import main
from tests.mutation.cases import COMMANDS, PASSES, Case, command_of, judge, make_case, prepare
from tests.mutation.originals import originals


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.mutation", description=__doc__)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1, help="how many cases run at once")
    parser.add_argument("--case", type=int, nargs="+", help="run only the cases of these numbers")
    parser.add_argument("--keep", type=Path, help="write the files of failures under this folder")
    parser.add_argument("--verbose", action="store_true", help="show the cases that pass too")
    return parser.parse_args()


def warm_up(command, original):
    """Run a command on a sound file, so that the children have nothing left to import."""
    name, printed = f"model{original.suffix}", io.StringIO()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        prepare(Case("", "", {name: original.data, **original.beside}, command), Path())
        try:
            with redirect_stdout(printed), redirect_stderr(printed):
                main(shlex.split(command.format(name)))
        except SystemExit as stop:
            assert not stop.code, f"{command} fails on a sound file: {printed.getvalue()}"
    gc.freeze()


def attempt(seed, number):
    case = make_case(seed, number, originals())
    with tempfile.TemporaryDirectory() as folder:
        return number, case, *judge(case, Path(folder))


def attempts(seed, numbers, jobs):
    """The cases by command, so that those which need no torch are forked before it is loaded."""
    for files in originals().values():
        warm_up(next(iter(COMMANDS)), files[0])
    for command in COMMANDS:
        if chosen := [number for number in numbers if command_of(seed, number) == command]:
            if "native" not in command:
                warm_up(command, originals()["onnx, compound"][-1])
            with multiprocessing.get_context("fork").Pool(jobs) as pool:
                yield from pool.imap(partial(attempt, seed), chosen)


def run(arguments):
    """Report on each case that is worth a look, and give the number of failures."""
    tally, numbers = Counter(), arguments.case or range(arguments.count)
    for number, case, outcome, printed in attempts(arguments.seed, numbers, arguments.jobs):
        tally[case.family, outcome] += 1
        if outcome not in ("result", "error") or arguments.verbose:
            print(f"== {outcome}: --seed {arguments.seed} --case {number}")
            print(f"   {case.description:.300}\n   graphwright {case.command}")
            print(printed[:2000] if outcome == "hang" else printed[-2000:], flush=True)
        if outcome not in PASSES and arguments.keep:
            prepare(case, arguments.keep / f"{arguments.seed}-{number}")
    for (family, outcome), count in sorted(tally.items()):
        print(f"{family:16}{outcome:20}{count:6}")
    failures = sum(count for (_, outcome), count in tally.items() if outcome not in PASSES)
    print(f"{tally.total()} cases, {failures} failures")
    return failures


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["GRAPHWRIGHT_CACHE"] = cache
        sys.exit(1 if run(parse_arguments()) else 0)
