"""`hexglass chips`: which chips are there, and what can their NPUs do?"""

from hexglass.base.native import ask
from hexglass.cli import flags
from hexglass.cli.output import command_work, print_json, print_line, print_rows


def chips(as_json: flags.Json = False) -> None:
    """List the chips that --soc takes."""
    with command_work(as_json):
        found = ask("chips")
    if as_json:
        print_json({"ok": True, "chips": found})
        return
    rows = [
        (
            str(chip["soc_model"]),
            f"v{chip['htp_arch']}",
            f"{chip['vtcm_mb']} MiB",
            "yes" if chip["has_floats"] else "no",
            ", ".join(chip["names"]) or "-",
        )
        for chip in sorted(found, key=lambda chip: (not chip["names"], chip["htp_arch"]))
    ]
    print_rows([("Number", "NPU", "Memory", "Floats", "Names"), *rows], header=True)
    print_line()
    print_line("Memory is on the chip (VTCM). Without floats, a model needs `hexglass quantize`.")
