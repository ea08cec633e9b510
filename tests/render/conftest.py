from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

from tests.render import scenes
from tests.support.tools import need


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    """Gives the saved result of a scene, which is made once."""
    folder = tmp_path_factory.mktemp("scenes")
    return lambda name: folder / f"{name}.json" if (folder / f"{name}.json").exists() else getattr(scenes, name)(folder)


@pytest.fixture(scope="module")
def browser():
    path = need("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def open_page(browser):
    """Each visit must end with no console error and no request but the page's own."""

    @contextmanager
    def page_of(path, fragment="", **options):
        troubles = []
        with browser.new_context(permissions=["clipboard-read", "clipboard-write"], **options) as context:
            page = context.new_page()
            for event in ("console", "pageerror", "dialog"):
                page.on(event, lambda trouble: troubles.append(trouble))
            page.on("request", lambda request: request.url.startswith(path.as_uri()) or troubles.append(request.url))
            page.goto(path.as_uri() + fragment)
            yield page
        assert troubles == []

    return page_of
