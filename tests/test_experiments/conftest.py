import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from experiments._datasets import (
    _download,
    _features,
    _images,
    _public_scores,
    _public_tables,
    _thesis_logits,
)

from support import data_folder


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder that stands in for every public source."""
    (folder := tmp_path / "served").mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    url = f"http://127.0.0.1:{server.server_port}/"
    monkeypatch.setattr(_download, "RETRIES", 0)  # Each would wait for a second or more.
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name, file in {"CIFAR_URL": "", "SVHN_URL": "", "BIRDS_URL": "birds.tgz"}.items():
        monkeypatch.setattr(_images, name, url + file)
    monkeypatch.setattr(_features, "KITTI_URL", url + "kitti.zip")
    monkeypatch.setattr(_thesis_logits, "LOGITS_URL", url)
    monkeypatch.setattr(_thesis_logits, "MIRROR_URL", url + "mirror/")
    for module in (_public_scores, _public_tables):
        sources = module.sources()
        sources["url"] = sources["url"].str.replace("https://raw.githubusercontent.com/", url)
        monkeypatch.setattr(module, "sources", lambda sources=sources: sources)
    yield folder
    server.shutdown()
    server.server_close()


@pytest.fixture
def serve_logits(served):
    """Put the author's pickle of ResNet-110, or other bytes, at a row's address."""

    def serve(row="cifar10_resnet110", content=None):
        source = _thesis_logits.LOGITS[row]
        (path := served / source.commit / "logits" / source.name).parent.mkdir(
            parents=True, exist_ok=True
        )
        path.write_bytes(content or (data_folder() / source.name).read_bytes())

    return serve
