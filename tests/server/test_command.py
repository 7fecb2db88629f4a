import json
import os
import re
import socket
import subprocess
import sys
import time
from http.client import HTTPResponse

import pytest


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGTERM to catch")
def test_sigterm_finishes_the_request_in_hand(trained, model, photos, begin_upload, monkeypatch):
    monkeypatch.delenv("CAPTIONER_TOKEN", raising=False)
    command = [sys.executable, "-m", "captioner", "serve", "--port=0", f"--model={trained()}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(re.search(r"http://127\.0\.0\.1:(\d+)", server.stderr.readline())[1])
            connection, status = begin_upload(port, photos[0].stat().st_size)
            assert status == 100
            server.terminate()
            assert any(time.sleep(0.05) or not is_listening(port) for _ in range(600))
            connection.sendall(photos[0].read_bytes())
            response = HTTPResponse(connection)
            response.begin()
            assert json.load(response)["caption"] == model.caption(photos[0])
            assert (server.wait(60), server.stderr.read()) == (0, "")
        finally:
            server.kill()


def test_a_port_in_use_and_a_weak_token_are_refused(command, monkeypatch):
    monkeypatch.delenv("CAPTIONER_TOKEN", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        in_use = command("serve", "--port", taken.getsockname()[1])
        monkeypatch.setenv("CAPTIONER_TOKEN", "secret")
        weak = command("serve", "--port", taken.getsockname()[1])
    assert in_use.status == 1 and "choose another --host or --port" in in_use.err
    assert weak.status == 1 and "too short" in weak.err and "secret" not in weak.err
