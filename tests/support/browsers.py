"""Debian's Chromium, driven by Playwright."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from support.programs import program

PATIENCE_MS = 45_000
_OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@contextmanager
def chromium(*arguments):
    """While this is open, Playwright's event loop keeps `asyncio.run` from working in the thread."""
    expect.set_options(timeout=PATIENCE_MS)
    path = program("chromium", "chromium", "libatomic1")  # Playwright's own Node.js needs the library
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu", *_OFFLINE, *arguments])
        try:
            yield browser
        finally:
            browser.close()


class Tab:
    """A page in a fresh profile, with all that it requested and complained about."""

    def __init__(self, browser, **options):
        defaults = {"locale": "en-US", "timezone_id": "UTC", "viewport": {"width": 1280, "height": 900}}
        self.page = browser.new_context(**{**defaults, **options}).new_page()
        self.page.set_default_timeout(PATIENCE_MS)
        self.errors, self.requests = [], []
        self.page.on("console", lambda said: said.type in ("error", "warning") and self.errors.append(said.text))
        self.page.on("pageerror", lambda error: self.errors.append(error.stack or error.message))
        self.page.on("request", lambda request: self.requests.append(request.url))

    def open(self, url):
        """Load the page anew, and wait until its view is drawn."""
        self.page.goto("about:blank")
        self.page.goto(url)
        expect(self.page.locator("main")).to_have_attribute("aria-busy", "false")
        return self.page

    def close(self):
        self.page.context.close()
