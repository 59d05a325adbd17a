"""Prints the chips on which each guard's model is wrong without it, for the table's columns."""

import argparse

import guard_models  # noqa: F401
import quantized_guard_models  # noqa: F401
from guard_cases import CASES, GENERATIONS, outcome

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("guards", nargs="*", default=list(CASES))
    parser.add_argument("--chips", nargs="+", type=int, default=GENERATIONS)
    parser.add_argument("--backend", help="the libQnnHtp.so of another release of QAIRT")
    arguments = parser.parse_args()
    backend = {"backend_path": arguments.backend} if arguments.backend else {}
    for guard in arguments.guards:
        case, notes = CASES[guard](), []
        for arch in arguments.chips:
            if outcome(case, [guard], htp_arch=arch, **backend)[0] == "right":
                continue
            verdict, detail = outcome(case, htp_arch=arch, **backend)
            notes.append(f"v{arch}" if verdict == "right" else f"(v{arch} is {verdict} with it too: {detail[:160]!r})")
        print(f"{guard}: {' '.join(notes)}", flush=True)
