"""Headless Chromium: $CHROMIUM, or the one on PATH."""

import os
import shutil

from playwright.sync_api import Browser, Playwright

# Left alone, Chromium calls its maker's servers.
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def launch(playwright: Playwright) -> Browser:
    path = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert path, "install chromium, or set CHROMIUM to its path"
    return playwright.chromium.launch(executable_path=path, args=QUIET)
