import socket
import threading

import httpx2
import pytest
import uvicorn

import captioner
from captioner.server.access import Access
from captioner.server.app import create_app
from captioner.server.uploads import Limits


@pytest.fixture(scope="session")
def photos(scenes):
    return sorted((scenes / "val2017").iterdir())


@pytest.fixture
def model(trained):
    return captioner.load(trained())


@pytest.fixture
def serve(model):
    """Starts a server on a free loopback port, and gives a client of it."""
    started = []

    def start(token="", **limits):
        listener = socket.create_server(("127.0.0.1", 0))
        app = create_app(model, Access("127.0.0.1", token), Limits(**limits))
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        client = httpx2.Client(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", trust_env=False, timeout=60)
        thread.start()
        started.append((server, thread, client))
        return client

    yield start
    for server, thread, client in started:
        client.close()
        server.should_exit = True
        thread.join(60)


@pytest.fixture
def begin_upload():
    """Sends a request's head alone, and gives the connection and the first status: 100 if the body is wanted."""
    connections = []

    def begin(port, length):
        connection = socket.create_connection(("127.0.0.1", port), timeout=60)
        connections.append(connection)
        head = f"POST /caption HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\nExpect: 100-continue\r\n\r\n"
        connection.sendall(head.encode())
        return connection, int(connection.recv(4096).split()[1])

    yield begin
    for connection in connections:
        connection.close()
