"""The file for a bug report, which names nobody."""

import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hexglass.base.outputs import json_purpose

EXAMINATION = json_purpose("a doctor's file", "hexglass-doctor")
_PATH = re.compile(
    r"""(?<![\w)\]]) (?: [A-Za-z]:[\\/] | \\\\ | /(?!dev/)(?=\S) )
        # Folders may have spaces, so they end only with the clause or its quotation.
        (?: (?: (?!['"][\s:.,;)] | [;:,.]\s) . )* [\\/] )?
        (?P<name> (?: (?!['"](?:[\s:.,;)]|$)) [^\s;:,] )* )""",
    re.VERBOSE,
)


def anonymous_document(facts: Mapping[str, object]) -> bytes:
    return json.dumps({"format": "hexglass-doctor", "version": 1, **_cleaned(facts)}, indent=1).encode() + b"\n"


def _cleaned(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _cleaned(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_cleaned, value))
    if isinstance(value, str):
        # The home folder's own name may have a space too.
        text = value.replace(str(Path.home()), "/home") if Path.home().name else value
        return _PATH.sub(lambda path: path["name"] if re.search(r"\.(so|dll)\b", path["name"]) else "<path>", text)
    return None if isinstance(value, float) and not math.isfinite(value) else value
