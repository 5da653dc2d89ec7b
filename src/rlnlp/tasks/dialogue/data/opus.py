"""Download just the first lines of an OPUS text file, the whole of which is gigabytes."""

import gzip
from http.client import HTTPException
from itertools import islice
from pathlib import Path
from typing import IO, cast
from urllib.request import urlopen

from tqdm import tqdm

from rlnlp.data.cache import Cache
from rlnlp.data.files.records import stream_lines
from rlnlp.errors import UserError

TIMEOUT_SECONDS = 60


def download_lines(url: str, count: int, cache: Cache) -> Path:
    """Download the lines to the cache. OPUS publishes no hash, and a hash could not verify a file's start."""

    def build(folder: Path) -> None:
        try:
            response = urlopen(url, timeout=TIMEOUT_SECONDS)
        except (OSError, ValueError, HTTPException) as error:
            raise _failure(url, error) from error
        with response, gzip.open(response) as unpacked, (folder / "lines.txt").open("w", encoding="utf-8") as file:
            # These files mark no films, so a stray blank line must not pass for the end of one.
            lines = (line for _, line in stream_lines(cast(IO[bytes], unpacked), url) if line.strip())
            try:
                for line in tqdm(islice(lines, count), "Downloading subtitles", count, leave=False, unit=" lines"):
                    file.write(f"{line}\n")
            except (UserError, HTTPException) as error:
                raise _failure(url, error) from error

    return cache.entry("downloads/opus", {"url": url, "lines": count}, build) / "lines.txt"


def _failure(url: str, error: Exception) -> UserError:
    return UserError(
        f"Could not download {url}: {str(error).removeprefix(url).strip(' ,.')}.\n"
        "Get the file another way, and name it with data.train=FILE."
    )
