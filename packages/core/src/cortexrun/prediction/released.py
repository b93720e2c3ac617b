"""Downloading a released set that comes as many files."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from cortexrun.errors import InputError
from cortexrun.files import checksum, download
from cortexrun.support.progress import track


def download_all(address: str, paths: Sequence[str], expected: str, folder: str) -> list[Path]:
    """Fetch once the files at `paths` under an address. Their `checksum` must be as expected."""
    files = [
        download(f"{address}/{quote(path)}", None, f"{folder}/{PurePosixPath(path).parent}")
        for path in track(paths, f"Fetching {folder}")
    ]
    if checksum(files) != expected:
        for file in files:
            file.unlink()
        raise InputError(
            f"The files of {folder} from {address} are not those that were released: their "
            "checksum differs. They have been deleted, so try again."
        )
    return files
