"""Installs conda-forge's Python for Windows x64 in a folder, for Wine: fetch_windows_python.py FOLDER"""

import asyncio
import sys
from pathlib import Path

from rattler import Platform, install, solve


async def fetch(folder: Path) -> None:
    records = await solve(["conda-forge"], ["python 3.12.*"], platforms=["win-64", "noarch"])
    await install(records, folder, platform=Platform("win-64"), show_progress=False)
    # It aborts Wine 8, and Python does without it.
    (folder / "DLLs" / "_wmi.pyd").unlink()


if __name__ == "__main__":
    asyncio.run(fetch(Path(sys.argv[1])))
