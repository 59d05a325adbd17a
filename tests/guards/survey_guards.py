"""Prints the chips on which each guard's model is wrong without it, for the table's columns."""

import argparse

from hexglass.tools.examining.guard_trials import CASES, GENERATIONS, try_guard
from hexglass.tools.examining.worker import Worker

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("guards", nargs="*", default=list(CASES))
    parser.add_argument("--chips", nargs="+", type=int, default=GENERATIONS)
    parser.add_argument("--backend", help="the libQnnHtp.so of another release of QAIRT")
    arguments = parser.parse_args()
    for guard in arguments.guards:
        notes = []
        for arch in arguments.chips:
            options = {"htp_arch": arch, "backend_path": arguments.backend}
            with Worker() as worker:
                guarded, bare = (try_guard(worker, guard, options, is_on=is_on) for is_on in (True, False))
            if bare.verdict != "right":
                also = f"(v{arch} is {guarded.verdict} with it too: {guarded.detail[:160]!r})"
                notes.append(f"v{arch}" if guarded.verdict == "right" else also)
        print(f"{guard}: {' '.join(notes)}", flush=True)
