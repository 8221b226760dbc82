"""Get a file that is not there yet."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tarfile import TarError
from zipfile import BadZipFile

import pooch
from scipy.io.matlab import MatReadError

# By the last part of the address. Those of SVHN are the ones that torchvision checks.
CHECKSUMS = {
    "kitti/kitti_data.zip": "97899058cac0379e0d965c674cdb55fc412597ccc52a859f93a7c3893288001b",
    "housenumbers/train_32x32.mat": "md5:e26dedcc434d2e4c54c9b2d4a06d8373",
    "housenumbers/test_32x32.mat": "md5:eb5a983be6a315427106f1b164d9cef3",
    "housenumbers/extra_32x32.mat": "md5:a93ce644f1a588dc4d68dda5feec44a7",
}


@contextmanager
def fetched(path: Path, url: str, sha256: str | None = None) -> Iterator[Path]:
    """`path`, downloaded first if need be. Failing to read it in the block says what to do.

    With `sha256`, a copy that was already there must match it too.
    """
    if not path.exists():
        _download(path, url, sha256)
    try:
        if sha256 is not None and pooch.file_hash(path) != sha256:
            raise ValueError("its checksum is wrong")
        yield path
    except (BadZipFile, EOFError, KeyError, MatReadError, TarError, ValueError) as error:
        raise ValueError(f"{path} is damaged ({error}). Replace it with {url}") from error


def _download(path: Path, url: str, sha256: str | None) -> None:
    checksum = next((known for end, known in CHECKSUMS.items() if url.endswith(end)), sha256)
    downloader = pooch.HTTPDownloader(sys.stderr.isatty(), chunk_size=2**20, timeout=60)
    try:
        pooch.retrieve(url, checksum, path.name, path.parent, downloader=downloader)
    except (OSError, ValueError) as error:
        raise FileNotFoundError(
            f"{path} does not exist, and downloading it failed ({error}). Get it from {url} or "
            "point --data-dir at a copy."
        ) from error
