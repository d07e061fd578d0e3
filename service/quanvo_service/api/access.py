"""Who is calling, and whether they may."""

from urllib.parse import urlsplit

from fastapi import Request

from quanvo_circuits import wire
from quanvo_circuits.contract.errors import AccessDenied, shown
from quanvo_service.storage.keys import LOCAL, Key, Keys


async def identify(http: Request, keys: Keys) -> Key:
    headers = http.headers
    wire.require_version(headers.get(wire.VERSION_HEADER, wire.VERSION))
    host, origin = headers.get("host", ""), headers.get("origin")
    if origin is not None and origin.partition("://")[2] != host:
        raise AccessDenied(f"a page from {shown(origin)} may not call this service")
    scheme, _, secret = headers.get("authorization", "").partition(" ")
    key = await keys.identify(secret.strip() if scheme.lower() == "bearer" else "")
    # Another site can point a name of its own at 127.0.0.1, but it cannot choose the Host header.
    if key is LOCAL and not (http.client and wire.is_loopback(http.client.host) and _names_loopback(host)):
        raise AccessDenied(
            f"a service without keys answers only on loopback, and this call is for {shown(host)}. "
            "Use 127.0.0.1 or localhost, or run `quanvo keys create NAME`."
        )
    http.state.caller = key
    return key


def _names_loopback(host: str) -> bool:
    try:
        return wire.is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False
