"""torchvision's real checksum and parse path, against a tiny archive served on loopback."""

import hashlib
import io
import os
import pickle
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
from product import config, serving, train

from tailfocus.config.data import load_data
from tailfocus.data import cifar
from tailfocus.errors import BadInput

REAL = Path(os.environ.get("TAILFOCUS_DATA", "absent")).absolute()
needs_cifar = pytest.mark.skipif(not (REAL / "cifar-10-batches-py").exists(), reason="$TAILFOCUS_DATA has no CIFAR-10")
PIXELS = np.random.default_rng(0).integers(256, size=(8, 3072), dtype=np.uint8)


@pytest.fixture(params=["CIFAR10", "CIFAR100"])
def server(request, monkeypatch):
    dataset, md5 = getattr(cifar, request.param), lambda content: hashlib.md5(content).hexdigest()
    batch = pickle.dumps({"data": PIXELS, "labels" if request.param == "CIFAR10" else "fine_labels": [0, 1] * 4})
    meta, buffer = pickle.dumps({dataset.meta["key"]: ["cat", "dog"]}), io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in (("batch", batch), ("meta", meta)):
            info = tarfile.TarInfo(f"{dataset.base_folder}/{name}")
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    body = buffer.getvalue()

    class Handler(BaseHTTPRequestHandler):
        fault, requests, load, filename = None, 0, getattr(cifar, request.param.lower()), dataset.filename

        def do_GET(self):
            Handler.requests += 1
            self.send_response(404 if self.fault == "missing" else 200)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body[:100] if self.fault else body)
            time.sleep(1 if self.fault == "stall" else 0)

    with serving(Handler) as url:
        lists = {"train_list": [["batch", md5(batch)]], "test_list": [["batch", md5(batch)]]}
        patches = {
            "url": f"{url}/a",
            "tgz_md5": md5(body),
            "meta": dataset.meta | {"filename": "meta", "md5": md5(meta)},
        }
        for name, value in (lists | patches).items():
            monkeypatch.setattr(dataset, name, value)
        yield Handler


def test_downloads_once_however_many_ask(server):
    with ThreadPoolExecutor(3) as pool:
        loaded = [*pool.map(server.load, ["data"] * 3), server.load("data")]
    assert server.requests == 1
    for data in loaded:
        assert data.classes == ["cat", "dog"]
        np.testing.assert_array_equal(data.sets["train"].images(), PIXELS.reshape(8, 3, 32, 32).transpose(0, 2, 3, 1))


@pytest.mark.parametrize("fault", ["missing", "cut", "stall"])
def test_a_failed_download_says_what_to_do_and_leaves_nothing(server, fault, monkeypatch):
    monkeypatch.setattr(cifar, "STALL_SECONDS", 0.2)
    server.fault = fault
    with pytest.raises(BadInput, match=r"data\.root.*data=digits"):
        server.load("data")
    server.fault = None
    assert server.load("data").counts() == [4, 4]


def test_a_damaged_archive_is_named(server, tmp_path):
    (tmp_path / server.filename).write_bytes(b"half")
    with pytest.raises(ValueError, match=f"{server.filename} is damaged"):
        server.load(str(tmp_path))


@needs_cifar
def test_the_real_split_is_the_published_one():
    data, _ = load_data(config(f"data.root={REAL}", "data.val_fraction=0")["data"])
    assert data.counts() == [5000, 2997, 1796, 1077, 645, 387, 232, 139, 83, 50]
    assert sum(int(name[len("train[") : -1]) for name in data.sets["train"].names) == 309_748_569


@needs_cifar
@pytest.mark.slow
def test_real_cifar_trains_and_the_correction_helps():
    metrics = train("run", "data=cifar10", f"data.root={REAL}", "trainer.max_epochs=4").metrics()
    assert metrics["test"]["per_class"]["support"] == [1000] * 10
    assert metrics["test_adjusted"]["balanced_accuracy"] > max(0.45, metrics["test"]["balanced_accuracy"] + 0.05)
