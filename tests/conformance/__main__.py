"""Run the conformance suite, print what does not pass, and count. A surprise exits with 1."""

import argparse
import re
from collections import Counter

from tests.conformance.known_failures import is_expected
from tests.conformance.suite import judge, load_cases
from tests.support.routes import ROUTES


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.conformance", description=__doc__)
    parser.add_argument("routes", nargs="*", help=f"any of {', '.join(ROUTES)}; all by default")
    parser.add_argument("-k", default="", metavar="REGEX", help="only cases whose names match")
    parser.add_argument("-v", action="store_true", help="print whole messages")
    options = parser.parse_args()
    cases = [case for name, case in load_cases().items() if re.search(options.k, name)]
    surprised = False
    for route in options.routes or ROUTES:
        counts = Counter()
        for case in cases:
            outcome = judge(case, route)
            counts[outcome.status] += 1
            surprised |= not is_expected(outcome.status, case.name, route)
            if outcome.fallbacks:
                counts["passed with NumPy"] += 1
                print(f"{route} fallback {case.name}: {', '.join(outcome.fallbacks[:3])}")
            elif outcome.status not in ("passed", "skipped"):
                detail = outcome.detail if options.v else " ".join(outcome.detail.split())[-200:]
                print(f"{route} {outcome.status} {case.name}: {detail}", flush=True)
        total = len(cases) - counts.pop("skipped", 0)
        print(f"{route}: {total} cases,", ", ".join(f"{n} {what}" for what, n in counts.items()))
    return int(surprised)


raise SystemExit(main())
