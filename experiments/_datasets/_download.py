"""Get a file that is not there yet."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path
from tarfile import TarError
from urllib.request import urlopen
from zipfile import BadZipFile

from scipy.io.matlab import MatReadError
from tqdm.auto import tqdm

from gpcal._utils.files import write_atomically


@contextmanager
def fetched(path: Path, url: str) -> Iterator[Path]:
    """`path`, downloaded first if need be. Failing to read it in the block says what to do."""
    if not path.exists():
        _download(path, url)
    try:
        yield path
    except (BadZipFile, EOFError, KeyError, MatReadError, TarError, ValueError) as error:
        raise ValueError(f"{path} is damaged ({error}). Replace it with {url}") from error


def _download(path: Path, url: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with urlopen(url, timeout=60) as response, write_atomically(path) as file:
            size = response.length
            with tqdm.wrapattr(response, "read", size, desc=path.name, disable=None) as source:
                shutil.copyfileobj(source, file)
            if size is not None and file.tell() != size:
                raise OSError("the connection broke off")
    except (HTTPException, OSError) as error:
        raise FileNotFoundError(
            f"{path} does not exist, and downloading it failed ({error}). Get it from {url} or "
            "point --data-dir at a copy."
        ) from error
