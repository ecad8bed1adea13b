"""Debian's Chromium under Playwright. Starting the two costs more than most tests do, so tests share them."""

import asyncio
import os
import shutil
import tempfile
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

PROGRAM = shutil.which("chromium") or shutil.which("chromium-browser")
# Even headless, each context loads the address bar's pop-ups and a spare renderer, for over 1 s of CPU.
COSTLY = (
    "WebUIOmniboxPopup WebUIOmniboxAimPopup WebUIOmniboxFullPopup PreloadTopChromeWebUI SpareRendererForSitePerProcess"
)
# Our list replaces Playwright's, so these of its own are named again.
UNSTEADY = "PaintHolding DestroyProfileOnBrowserClose AvoidUnnecessaryBeforeUnloadCheckSync HttpsUpgrades"
ONLINE = "MediaRouter LensOverlay OptimizationHints NetworkTimeServiceQuerying AimEnabled PreconnectToSearch"
PRIVATE_HOST = "laptop.test"
"""It leads to 127.0.0.1, but the browser treats it as another machine."""
ARGUMENTS = [
    "--disable-gpu",
    "--disable-features=" + ",".join(f"{COSTLY} {UNSTEADY} {ONLINE}".split()),
    f"--host-resolver-rules=MAP {PRIVATE_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@asynccontextmanager
async def launched():
    from playwright.async_api import async_playwright

    if not PROGRAM:
        pytest.skip("Chromium is not installed")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        env = {"HOME": home, "PATH": os.defpath, "LANG": "C.UTF-8"}
        async with (
            async_playwright() as playwright,
            await playwright.chromium.launch(executable_path=PROGRAM, args=ARGUMENTS, env=env) as browser,
        ):
            yield browser


class SharedChromium:
    """Playwright is tied to one event loop, so a test that uses `browser` must run on `runner`."""

    def __init__(self):
        self.runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self.browser = None
        self._started = AsyncExitStack()

    def start(self):
        """Unless it runs. So a crash fails one test, and not all that follow."""
        if not (self.browser and self.browser.is_connected()):
            self.runner.run(self._started.aclose())
            self.browser = self.runner.run(self._started.enter_async_context(launched()))

    def close(self):
        with self.runner:
            self.runner.run(self._started.aclose())
