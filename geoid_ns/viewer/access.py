"""Who may write into the run. The viewer has no log-in: whoever can reach it can press its buttons."""

import ipaddress
import os
from contextlib import suppress
from typing import Any

ALLOW = "GEOID_ALLOW_REMOTE_EDITS"
READ_ONLY = (
    "Other machines can reach this viewer, so it saves nothing. To keep your changes, open the run with `geoid view`, "
    f"or set {ALLOW}=1 if you trust everyone who can reach it."
)


def may_write(server: Any) -> bool:
    """Asked at each change, because the share button opens a public tunnel to a server on loopback."""
    is_private = _is_loopback(server.get_host()) and server._share_tunnel is None
    return is_private or os.environ.get(ALLOW) == "1"


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
