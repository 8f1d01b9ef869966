"""Check models against ONNX Runtime on each route, on all their inputs, from one conversion."""

from __future__ import annotations

import tempfile
from pathlib import Path

from benchmarks.corpus import Reference, find_models, input_sets, model_parser
from benchmarks.quantised import IsolatedNodes, isolate
from graphwright.errors import GraphwrightError
from graphwright.frontends.onnx import load
from tests.support.routes import NUMPY_SOURCE, ROUND_TRIP, ROUTES, prepare


def _misses(isolated: IsolatedNodes, route: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        run = prepare(load(isolated.model), route, Path(folder))
        return isolated.misses([run(inputs) for inputs in isolated.input_sets])


def check_model(model: Path, routes: list[str]) -> bool:
    """Print a line for each route, and say whether all agree."""
    try:
        graph = load(model)
    except GraphwrightError as error:
        print(f"{model.stem:<16} refused: {error}", flush=True)
        return False
    cases = [(inputs, Reference(model, inputs)) for inputs in input_sets(model)]
    isolated = isolate(model, input_sets(model))
    passed = True
    for route in routes:
        try:
            with tempfile.TemporaryDirectory() as folder:
                run = prepare(graph, route, Path(folder))
                results = [reference.worst(run(inputs)) for inputs, reference in cases]
            misses = 0 if isolated is None else _misses(isolated, route)
        except Exception as error:  # Emitted code may raise anything, and other routes go on.
            agrees, detail = False, f"{type(error).__name__}: {error}"
        else:
            agrees = not misses and all(gap <= limit for gap, limit in results)
            detail = "  ".join(f"{gap:.1e} (limit {limit:.1e})" for gap, limit in results)
            if isolated is not None:
                detail += f"  {isolated.count} quantised nodes alone: {misses} results stray"
        print(f"{model.stem:<16} {route:<8} {'ok' if agrees else 'FAILED':<7} {detail}", flush=True)
        passed &= agrees
    return passed


def main(arguments: list[str] | None = None) -> int:
    parser = model_parser(__doc__)
    routes = [*ROUTES, ROUND_TRIP, NUMPY_SOURCE]
    parser.add_argument("--route", action="append", choices=routes, help="default: all")
    options = parser.parse_args(arguments)
    models = find_models(options.folder, options.names)
    passed = [check_model(model, options.route or routes) for model in models]
    print(f"{sum(passed)} of {len(passed)} models agree")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    raise SystemExit(main())
