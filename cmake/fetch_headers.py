"""Unpacks conda-forge packages into a folder, for their headers: fetch_headers.py FOLDER SPEC..."""

import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

from rattler import Client, Gateway
from rattler.package_streaming import download_and_extract


async def fetch(folder: Path, spec: str) -> None:
    # Headers are the same on every platform, and linux-64 has the widest choice of versions.
    found = await Gateway().query(["conda-forge"], ["linux-64"], [spec], recursive=False)
    records = [record for source in found for record in source]
    if not records:
        sys.exit(f"conda-forge has no package that matches '{spec}'")
    record = max(records, key=lambda candidate: candidate.build_number)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        await download_and_extract(Client(), record.url, Path(scratch), record.sha256)
        target = folder / record.name.normalized
        shutil.rmtree(target, ignore_errors=True)
        Path(scratch, "include").rename(target)


if __name__ == "__main__":
    destination = Path(sys.argv[1])
    destination.mkdir(parents=True, exist_ok=True)
    for wanted in sys.argv[2:]:
        asyncio.run(fetch(destination, wanted))
