"""Who may use the server."""

import ipaddress
import re
import secrets
from dataclasses import dataclass, field

from fastapi import HTTPException, Request

from captioner.errors import CaptionerError

TOKEN_VARIABLE = "CAPTIONER_TOKEN"
MIN_TOKEN_LENGTH = 16


@dataclass(frozen=True)
class Access:
    address: str  # The IP address that the server listens on.
    token: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        advice = f"set {TOKEN_VARIABLE} to {MIN_TOKEN_LENGTH} or more random ASCII characters, with no spaces"
        if not self.token and not _is_loopback(self.address):
            raise CaptionerError(f"other computers can reach {self.address}, so the server needs a token; {advice}")
        if self.token and not re.fullmatch(f"[!-~]{{{MIN_TOKEN_LENGTH},}}", self.token):
            raise CaptionerError(f"the token is too short, or cannot be sent in a header; {advice}")

    async def check_sender(self, request: Request) -> None:
        """Any site can make a browser send requests to loopback, and can point its own name there to read answers."""
        if not _is_loopback(self.address):
            return
        host = request.headers.get("host", "").lower()
        if not _is_loopback(re.sub(r":\d+$", "", host).strip("[]")):
            raise HTTPException(403, "this server answers only under the name localhost, or a loopback address")
        follows_a_link = request.method == "GET" and request.headers.get("sec-fetch-dest") == "document"
        if site := request.headers.get("sec-fetch-site"):
            from_elsewhere = site not in ("same-origin", "none") and not follows_a_link
        else:  # An older browser, or no browser.
            from_elsewhere = request.headers.get("origin") not in (None, f"http://{host}")
        if from_elsewhere:
            raise HTTPException(403, "this server takes no requests from another site's page")

    async def check_token(self, request: Request) -> None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        matches = scheme.lower() == "bearer" and secrets.compare_digest(given.strip().encode(), self.token.encode())
        if self.token and not matches:
            message = "this server needs its token, in the header 'Authorization: Bearer TOKEN'"
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
