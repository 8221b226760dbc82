"""Get a file that is not there yet."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tarfile import TarError
from zipfile import BadZipFile

import pooch
from scipy.io.matlab import MatReadError

RETRIES = 2
# By the last part of the address. Those of CIFAR and Birds are the ones that TensorFlow Datasets
# checks, and those of SVHN the ones that torchvision does.
CHECKSUMS = {
    "kitti/kitti_data.zip": "97899058cac0379e0d965c674cdb55fc412597ccc52a859f93a7c3893288001b",
    "kriz/cifar-10-binary.tar.gz": (
        "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"
    ),
    "kriz/cifar-100-binary.tar.gz": (
        "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec"
    ),
    "files/CUB_200_2011.tgz": "0c685df5597a8b24909f6a7c9db6d11e008733779a671760afef78feb49bf081",
    "housenumbers/train_32x32.mat": "md5:e26dedcc434d2e4c54c9b2d4a06d8373",
    "housenumbers/test_32x32.mat": "md5:eb5a983be6a315427106f1b164d9cef3",
    "housenumbers/extra_32x32.mat": "md5:a93ce644f1a588dc4d68dda5feec44a7",
}


@contextmanager
def fetched(path: Path, *urls: str, sha256: str | None = None) -> Iterator[Path]:
    """`path`, downloaded first if need be. Failing to read it in the block says what to do.

    The `urls` are tried in turn. With `sha256`, a copy that was already there must match it too.
    """
    if not path.exists():
        _download(path, urls, sha256)
    try:
        if sha256 is not None and pooch.file_hash(path) != sha256:
            raise ValueError("its checksum is wrong")
        yield path
    except (BadZipFile, EOFError, KeyError, MatReadError, TarError, ValueError) as error:
        remedy = f"Delete it, or replace it with {' or '.join(urls)}"
        raise ValueError(f"{path} is damaged ({error}). {remedy}") from error


def _download(path: Path, urls: Sequence[str], sha256: str | None) -> None:
    checksum = next((known for end, known in CHECKSUMS.items() if urls[0].endswith(end)), sha256)
    downloader = pooch.HTTPDownloader(sys.stderr.isatty(), chunk_size=2**20, timeout=60)
    failures = []
    for url in urls:
        files = {"registry": {path.name: checksum}, "urls": {path.name: url}}
        source = pooch.create(path.parent, "", **files, retry_if_failed=RETRIES)
        try:
            source.fetch(path.name, downloader=downloader)
            return
        except (OSError, ValueError) as error:
            failures.append(f"{url} ({error})")
    raise FileNotFoundError(
        f"{path.name} could not be downloaded from {' or from '.join(failures)}. If you can get it "
        f"in another way, save it as {path}, or point --data-dir at a folder that has it."
    )
