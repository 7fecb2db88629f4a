"""`captioner serve`: captions over HTTP."""

import argparse
import gc
import logging
import os
import signal
import socket
from contextlib import suppress

from captioner.cli.model_arguments import add_model_arguments, load_captioner
from captioner.errors import CaptionerError, needs_extra

log = logging.getLogger(__name__)


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="captioner serve", description="Caption pictures over HTTP, for programs and on a page for people."
    )
    add = parser.add_argument
    add("--host", default="127.0.0.1", metavar="H", help="default 127.0.0.1; beyond loopback, set CAPTIONER_TOKEN")
    add("--port", default=8000, type=int, metavar="P", help="default 8000; 0 takes any free port")
    add_model_arguments(parser)
    args = parser.parse_args(argv)
    if not 0 <= args.port <= 65535:
        parser.error(f"--port must be from 0 to 65535, not {args.port}")
    return args


def main(argv: list[str]) -> int:
    args = parse(argv)

    with needs_extra("serve"):
        import uvicorn

        from captioner.server.access import TOKEN_VARIABLE, Access
        from captioner.server.app import create_app
        from captioner.server.uploads import Limits

    try:
        family, *_, address = socket.getaddrinfo(args.host, args.port, type=socket.SOCK_STREAM)[0]
        access = Access(str(address[0]), os.environ.get(TOKEN_VARIABLE, "").strip())
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise CaptionerError(f"cannot listen on {args.host}: {error}; choose another --host or --port") from None

    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or an answer's body waits 40 ms for an ACK.
        app = create_app(load_captioner(args), access, Limits())
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, ws="none"))
        # Other commands collect garbage seldom. Here a failed request's traceback holds its picture until then.
        gc.freeze()
        gc.set_threshold(700, 10, 10)
        # On either signal uvicorn finishes the requests in hand, and then raises the signal again.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            host = f"[{access.address}]" if family == socket.AF_INET6 else access.address
            log.info("Serving on http://%s:%d (Ctrl-C stops it)", host, listener.getsockname()[1])
            server.run([listener])
    return 0
