"""``hf://`` sources, through the real client and a stand-in for the Hub on the loopback address."""

import hashlib
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

import numpy as np
import onnx
import pytest
from huggingface_hub import constants, file_download, hf_api

import graphwright as gw

X = np.ones((1, 64), np.float32)
COMMITS = {"main": "a" * 40, "v1": "b" * 40, "refs/pr/2": "b" * 40}
URL = "hf://acme/net/onnx/model.onnx"


def model_files(number, location="parts/w.bin"):
    """A product with a matrix of ``number``, as a repository holds it."""
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 21]>'
        "net (float[1, 64] x) => (float[1, 64] y) { h = MatMul (x, w)\n y = Relu (h) }"
    )
    weight = model.graph.initializer.add(name="w", dims=(64, 64), data_type=1, data_location=1)
    weight.external_data.add(key="location", value=location)
    data = np.full((64, 64), number, np.float32).tobytes()
    return {"onnx/model.onnx": model.SerializeToString(), "onnx/parts/w.bin": data}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, hub = urlsplit(self.path).path, self.server.hub
        found = re.fullmatch(r"(?:/api/models)?/(.+?/.+?)/(resolve|tree)/([^/]+)/?(.*)", path)
        if not found:
            return self.answer(404)
        repo, action, revision, name = map(unquote, found.groups())
        commit = COMMITS.get(revision, revision)
        if repo != "acme/net":
            return self.answer(401, error="GatedRepo" if repo == "acme/gated" else "RepoNotFound")
        if commit not in hub.commits:
            return self.answer(404, error="RevisionNotFound")
        files = hub.commits[commit]
        if action == "tree":
            listed = [{"type": "file", "path": file, "size": 1, "oid": "0"} for file in files]
            return self.answer(200, json.dumps(listed).encode())
        hub.asked.add((revision, name))
        if name not in files:
            return self.answer(404, commit=commit, error="EntryNotFound")
        return self.answer(200, files[name], commit)

    do_HEAD = do_GET

    def answer(self, status, body=b"", commit="", error=""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", commit)
        self.send_header("X-Error-Code", error)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    files = {**model_files(1), "onnx/other.onnx": b"", "net.py": b"raise SystemExit(7)"}
    server = HTTPServer(("127.0.0.1", 0), Handler)
    commits = {COMMITS["main"]: files, COMMITS["v1"]: model_files(2)}
    server.hub = SimpleNamespace(files=files, commits=commits, asked=set())
    endpoint = f"http://127.0.0.1:{server.server_port}"
    # The client reads its environment once, as it is imported.
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(file_download, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    assert file_download.hf_hub_url("acme/net", "model.onnx").startswith(endpoint)
    monkeypatch.setattr(hf_api.api, "endpoint", endpoint)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    yield server.hub
    server.shutdown()
    server.server_close()


def result(source):
    return gw.compile(source, "numpy")(X)[0, 0]


def cached(name):
    return Path("cache/models--acme--net/snapshots", COMMITS["main"], name)


def test_a_model_comes_with_its_external_data_from_the_same_commit(cli, hub):
    assert "\nverified" in cli(f"convert {URL} -o out.onnx")
    assert result("out.onnx") == 64
    assert hub.asked == {("main", "onnx/model.onnx"), (COMMITS["main"], "onnx/parts/w.bin")}


@pytest.mark.parametrize("revision", ["v1", "refs/pr/2", "refs%2Fpr%2F2", COMMITS["v1"]])
def test_revisions(revision):
    assert result(f"hf://acme/net@{revision}/onnx/model.onnx") == 128


@pytest.mark.parametrize("suffix", ["cfg", "weights"])
def test_either_file_of_a_darknet_model_brings_the_other(hub, suffix):
    hub.files["v2/net.cfg"] = b"[net]\nchannels=1\nheight=1\nwidth=1\n[conv]\nactivation=linear"
    hub.files["v2/net.weights"] = bytes(16) + np.float32([1, 3]).tobytes()
    assert gw.compile(f"hf://acme/net/v2/net.{suffix}", "numpy")(X[:, :1, None, None]).item() == 4


def test_a_saved_graph(hub):
    gw.emit(gw.load(URL), "net.gw")
    hub.files["a b/Net.GW"] = Path("net.gw").read_bytes()
    assert result("hf://acme/net/a b/Net.GW") == 64


def test_a_cached_path_works_when_its_files_are_in_the_shared_store(cli):
    gw.load(URL)
    for prefix, name in (("ab", "onnx/model.onnx"), ("cd", "onnx/parts/w.bin")):
        blob, shared = cached(name).resolve(), Path("cache/blobs", prefix, prefix * 32).absolute()
        os.renames(blob, shared)
        blob.symlink_to(shared)
    assert "\nverified" in cli(f"convert {cached('onnx/model.onnx')} -o out.onnx")

    shared.rename("elsewhere")
    shared.symlink_to(Path("elsewhere").absolute())
    assert "outside the model's folder" in cli(f"ops {cached('onnx/model.onnx')}", status=2)


@pytest.mark.parametrize("location", ["../net.py", "parts/../../net.py", "/net.py"])
def test_data_outside_the_models_folder_is_not_fetched(cli, hub, location):
    hub.files.update(model_files(1, location))
    assert "outside the model's folder" in cli(f"ops {URL}", status=2)
    assert hub.asked == {("main", "onnx/model.onnx")}


@pytest.mark.parametrize("name", ["net.py", "net.py:Net", "net.py:a.pt2"])
def test_python_is_not_fetched(cli, hub, name):
    assert "runs no code" in cli(f"run hf://acme/net/{name}", status=2)
    assert not hub.asked


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("acme/none/model.onnx", "there is no repository acme/none"),
        ("acme/none", "there is no repository acme/none"),
        ("acme/gated/model.onnx", "acme/gated is gated"),
        ("acme/net@v9/onnx/model.onnx", "acme/net has no revision v9"),
        ("acme/net/model.onnx", "has no file model.onnx. Its models are\n  onnx/model.onnx\n"),
        ("acme/net", "Its models are\n  onnx/model.onnx\n  onnx/other.onnx"),
        ("acme/net/onnx/", "names no model file"),
        ("acme", "hf://OWNER/REPO"),
        ("buckets/acme/net/model.onnx", "not in a repository"),
    ],
)
def test_errors(cli, url, message):
    assert message in cli(f"convert hf://{url} -o out", status=2)
    assert not os.path.exists("out")


def test_missing_external_data(cli, hub):
    del hub.files["onnx/parts/w.bin"]
    assert "no file onnx/parts/w.bin, the model's external data" in cli(f"ops {URL}", status=2)


def test_offline_only_the_cache_serves(hub):
    gw.load(URL)
    hub.asked.clear()
    settings = {
        "HF_HUB_OFFLINE": "1",  # Older clients read it once, so this takes a new process.
        "HF_HUB_CACHE": constants.HF_HUB_CACHE,
        "HF_ENDPOINT": constants.ENDPOINT,
    }

    def ops(url):
        command = [sys.executable, "-m", "graphwright", "ops", url]
        return subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)

    assert ops(URL).returncode == 0
    assert "HF_HUB_OFFLINE is set" in ops("hf://acme/net/onnx/other.onnx").stderr
    assert not hub.asked


def test_a_hub_that_does_not_answer(cli, monkeypatch):
    monkeypatch.setattr(Handler, "do_HEAD", lambda handler: None)
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    assert "the Hub cannot be reached" in cli(f"ops {URL}", status=2)


def test_the_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert "[hub]" in cli(f"ops {URL}", status=2)


def test_a_whole_repository_is_a_pretrained_model(cli, hub):
    pytest.importorskip("transformers")
    from tests.support.pretrained import SMALL, saved

    saved("net", "BertModel", **SMALL)
    files = {path.name: path.read_bytes() for path in Path("net").iterdir()}
    hub.commits[COMMITS["v1"]] |= files | {"vocab.txt": b"a", "model.py": b"", "model.bin": b""}
    assert "\nverified" in cli("convert hf://acme/net@v1 -o out/net.onnx")
    assert Path("out/vocab.txt").read_text() == "a"
    assert {name for revision, name in hub.asked if revision != COMMITS["v1"]} == {"config.json"}
    assert not any(name.endswith((".py", ".bin")) for _, name in hub.asked)
