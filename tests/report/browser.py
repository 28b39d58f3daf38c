"""Open a report in headless Chromium."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"]
        )
        yield browser
        browser.close()


@contextmanager
def opened(browser, path, width, height=900, scale=1):
    """Yield the page, and a list of everything else that it asked for. None of that is fetched."""
    page = browser.new_page(viewport={"width": width, "height": height}, device_scale_factor=scale)
    address, requests = path.resolve().as_uri(), []

    def admit_only_the_report(route):
        if route.request.url == address:
            route.continue_()
        else:
            requests.append(route.request.url)
            route.abort()

    page.route("**/*", admit_only_the_report)
    page.goto(address)
    yield page, requests
    page.close()
