"""Runs the manual's Caddyfile on loopback, with a certificate from Caddy's local authority."""

import os
import re
import shutil
import socket
import ssl
import subprocess
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from first72.live.guards import RateLimiter
from tests.live.conftest import make_image

MANUAL = Path(__file__).parents[2] / "docs/guides/live.md"
DOMAIN, BURST = "photos.example.org", 3
GLOBAL_OPTIONS = """{{
    admin off
    default_bind 127.0.0.1
    https_port {port}
    auto_https disable_redirects
    local_certs
    skip_install_trust
}}
"""


@pytest.mark.skipif(not shutil.which("caddy"), reason="Caddy is not installed")
def test_links_and_limits_per_address_hold_behind_caddy(serve, tmp_path, monkeypatch):
    initialise = RateLimiter.__init__
    monkeypatch.setattr(
        RateLimiter, "__init__", lambda self, description, *_: initialise(self, description, BURST, 1e-3)
    )
    site = serve()
    site.call_api("coordinator", "upload?name=a.jpg", content=make_image(1, (41.3, 19.8)))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    site_block = re.search(r"```caddyfile\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    site_block = site_block.replace("127.0.0.1:8072", site.url.removeprefix("http://"))
    (tmp_path / "Caddyfile").write_text(GLOBAL_OPTIONS.format(port=port) + site_block)
    environment = os.environ | dict.fromkeys(("HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"), str(tmp_path))
    with ExitStack() as exit_stack:
        caddy = subprocess.Popen(["caddy", "run"], cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True)
        exit_stack.enter_context(caddy), exit_stack.callback(caddy.kill)
        assert any("certificate obtained successfully" in line for line in caddy.stderr)
        context = ssl.create_default_context(cafile=tmp_path / "caddy/pki/authorities/local/root.crt")

        def call_proxy(address, role, method, path, claimed_address="192.0.2.1"):
            headers = {"Host": DOMAIN, "Authorization": f"Bearer {site.keys[role]}", "X-Forwarded-For": claimed_address}
            with httpx.Client(
                transport=httpx.HTTPTransport(verify=context, local_address=address, retries=5)
            ) as client:
                url = f"https://127.0.0.1:{port}/api/{path}"
                return client.request(method, url, headers=headers, extensions={"sni_hostname": DOMAIN})

        for call in (("join", "POST", "join"), ("read", "GET", "pins.geojson")):
            statuses = [call_proxy("127.0.0.2", *call, f"192.0.2.{number}").status_code for number in range(BURST + 1)]
            assert statuses == [200] * BURST + [429]
            assert (response := call_proxy("127.0.0.3", *call)).status_code == 200
        assert response.json()["features"][0]["properties"]["image"].startswith(f"https://{DOMAIN}/api/images/")
