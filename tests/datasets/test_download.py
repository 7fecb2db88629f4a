"""Every address here is that of a server which the test starts on loopback."""

import hashlib
import io
import json
import shlex
import shutil
import sys
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from filelock import FileLock

from captioner import cli
from captioner.datasets import download as module
from captioner.errors import CaptionerError

PICTURE = bytes(range(256)) * 20


def captions(*ids):
    images = [{"id": i, "file_name": f"{i:012}.jpg"} for i in ids]
    return json.dumps({"images": images, "annotations": [{"id": i, "image_id": i, "caption": "a dog"} for i in ids]})


CONTENTS = {
    "annotations": {
        "annotations/captions_train2017.json": captions(1, 2),
        "annotations/captions_val2017.json": captions(3, 4),
        "annotations/instances_val2017.json": "{}",
    },
    "karpathy": {"dataset_coco.json": "{}", "dataset_flickr8k.json": "{}"},
    "val2017": {f"val2017/{i:012}.jpg": PICTURE for i in (3, 4)} | {"../outside.jpg": "", "val2017/../../out.jpg": ""},
    "train2017": {f"train2017/{i:012}.jpg": PICTURE for i in (1, 2)},
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.requests.append((self.path[1:], start))
        fault = self.server.faults.pop(0) if self.server.faults else None
        if fault == "busy":
            return self.send_error(503)
        start = 0 if fault in ("no ranges", "log-in") else start
        body = b"<html>" if fault == "log-in" else self.server.files[self.path[1:]][start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write({"drop": body[:1000], "corrupt": body[::-1]}.get(fault, body))
        return None

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.faults, archives = {}, [], [], {}
        for key, real in module.ARCHIVES.items():
            with zipfile.ZipFile(buffer := io.BytesIO(), "w") as packed:
                for name, content in CONTENTS[key].items():
                    packed.writestr(name, content)
            data = server.files[real.name] = buffer.getvalue()
            url = f"http://127.0.0.1:{server.server_port}/{real.name}"
            digest = hashlib.sha256(data).hexdigest()
            archives[key] = replace(real, url=url, size=len(data), sha256=digest, count=min(real.count, 2))
        monkeypatch.setattr(module, "ARCHIVES", archives)
        monkeypatch.setattr(module, "RETRY_WAITS", (0,))
        monkeypatch.setenv("no_proxy", "*")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def root(tmp_path):
    return tmp_path / "my data (é)"


def fetch(root):
    module.download([module.ARCHIVES["val2017"]], root)


def listing(folder):
    return {p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file() and p.suffix != ".lock"}


VAL = {"val2017/000000000003.jpg", "val2017/000000000004.jpg"}
SMALL = VAL | {"annotations/captions_train2017.json", "annotations/captions_val2017.json"}
FULL = SMALL | set(CONTENTS["train2017"])


@pytest.mark.parametrize(
    ("options", "files", "preset"),
    [([], FULL, "coco"), (["--small"], SMALL, "coco"), (["--karpathy"], FULL | {"dataset_coco.json"}, "coco_karpathy")],
)
def test_command_lays_out_only_what_is_wanted_and_says_how_to_train(options, files, preset, root, server, capsys):
    command = ["download", "coco", "--root", str(root), *options]
    assert cli.main(command) == 0
    assert listing(root.parent) == {f"{root.name}/{file}" for file in files}
    last = capsys.readouterr().out.splitlines()[-1]
    assert shlex.split(last) == ["captioner", "train", f"data={preset}", f"data.root={root}"]
    server.requests.clear()
    assert cli.main(command) == 0
    assert server.requests == []


@pytest.mark.parametrize(
    ("faults", "starts"),
    [(["drop"] * 3, [0, 1000, 2000, 3000]), (["drop", "no ranges"], [0, 1000]), (["busy"], [0, 0])],
)
def test_a_broken_transfer_continues(faults, starts, root, server):
    server.faults += faults
    fetch(root)
    assert [start for _, start in server.requests] == starts
    assert (root / "val2017/000000000004.jpg").read_bytes() == PICTURE


@pytest.mark.parametrize(("fault", "message"), [("busy", "503"), ("log-in", "log-in page")])
def test_a_failed_run_keeps_its_bytes_for_the_next(fault, message, root, server):
    server.faults += ["drop", fault, fault]
    with pytest.raises(CaptionerError, match=message):
        fetch(root)
    fetch(root)
    assert server.requests[-1] == ("val2017.zip", 1000)
    assert listing(root) == VAL


def test_a_wrong_checksum_unpacks_nothing(root, server):
    server.faults.append("corrupt")
    with pytest.raises(CaptionerError, match="checksum"):
        fetch(root)
    assert listing(root) == set()


def test_the_users_own_archive_and_files_are_used_and_kept(root, server):
    (root / "val2017").mkdir(parents=True)
    (root / "val2017/000000000003.jpg").write_text("mine")
    (root / "val2017.zip").write_text("cut short")
    with pytest.raises(CaptionerError, match="Delete it"):
        fetch(root)
    assert (root / "val2017.zip").read_text() == "cut short"
    (root / "val2017.zip").write_bytes(server.files["val2017.zip"])
    fetch(root)
    assert listing(root) == VAL | {"val2017.zip"}
    assert (root / "val2017/000000000003.jpg").read_text() == "mine"
    assert server.requests == []


def test_room_for_the_archive_and_its_files_is_checked_first(root, server, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=3 * len(PICTURE)))
    with pytest.raises(CaptionerError, match="GB free"):
        fetch(root)
    assert server.requests == []


def test_two_downloads_do_not_share_a_folder(root):
    root.mkdir()
    with FileLock(root / ".download.lock"), pytest.raises(CaptionerError, match="Another download"):
        fetch(root)


def test_a_socks_proxy_without_its_package_is_named(server, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "socksio", None)
    monkeypatch.setenv("all_proxy", f"socks5://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(CaptionerError, match=r"SOCKS.*httpx2\[socks\]"):
        module.download([module.ARCHIVES["val2017"]], tmp_path)
