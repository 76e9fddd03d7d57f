import shutil

import pytest

from support.dashboard import serving
from support.processes import missing
from trtq.web.app import create_app

_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture
def store(client):
    return client.context.store


@pytest.fixture
def site(client):
    """Flask's test client."""
    app = create_app(client.context, open=True)
    app.testing = True
    return app.test_client()


@pytest.fixture
def url(client):
    with serving(client) as url:
        yield url


@pytest.fixture(scope="module")
def browser():
    """Not kept for the session: while it lives, Playwright's event loop owns the main thread."""
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or missing("Chromium", "apt-get install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_QUIET)


@pytest.fixture
def page(browser):
    """Fails its test on a console error, an uncaught exception, or a request off this machine."""
    page, problems = browser.new_page(), []
    local = ("http://127.0.0.1:", "file:", "data:")
    page.set_default_timeout(90_000)
    page.on("console", lambda m: m.type in ("error", "warning") and problems.append(m.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("request", lambda r: r.url.startswith(local) or problems.append(r.url))
    yield page
    page.close()
    assert problems == []
