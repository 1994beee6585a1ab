"""People at the console: by plain HTTP, or in Chromium."""

import re
from contextlib import contextmanager
from html import unescape

from playwright.sync_api import sync_playwright

from tests.shared import program

# Chromium would otherwise call its maker's hosts.
_QUIET = ("--disable-background-networking", "--disable-component-update", "--disable-sync")


def fields(response):
    found = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)">', response.text)
    return {name: unescape(value) for name, value in found}


def words(response, status=200):
    assert response.status_code == status, response.text
    return " ".join(unescape(re.sub(r"<[^>]*>", "", response.text)).split())


def sign_in(client, token, **more):
    return client.post("/sign-in", data=fields(client.get("/sign-in")) | {"token": token, **more})


def signed_in(server, role):
    client = server.client(None)
    assert sign_in(client, server.tokens.get(role, role)).status_code == 303
    return client


def finished(client, path):
    """A slow page, once its work is done."""
    while 'http-equiv="refresh"' in (response := client.get(path)).text:
        pass
    return response


@contextmanager
def chromium():
    path = program("chromium")
    with sync_playwright() as playwright:
        args = [*_QUIET, "--disable-gpu", "--disable-quic", "--no-first-run"]
        with playwright.chromium.launch(executable_path=path, args=args) as browser:
            yield browser
