import json
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from harness.jobs import endless_job
from harness.stored import restored_service

pytestmark = pytest.mark.needs_redis

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'


@pytest.fixture(scope="module")
def restored(tmp_path_factory):
    with restored_service(tmp_path_factory.mktemp("restored")) as running:
        yield running


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    expect.set_options(timeout=90_000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.set_default_timeout(90_000)
        yield page


def test_a_user_signs_in_sees_spend_and_the_chip_and_cancels_a_job(restored, page):
    loaded, errors = [], []
    page.on("request", lambda request: loaded.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(restored.url)
    for key, shown in [
        ("wrong", page.get_by_text("unknown or revoked")),
        (restored.key, page.locator("main")),
    ]:
        page.get_by_label("API key").fill(key)
        page.get_by_role("button", name="Sign in").click()
        expect(shown).to_be_visible()
    expect(page.locator("#budgets td")).to_have_text(["ada", "2.3 s", "0 s", "100 s", ""])
    expect(page.locator("#workers")).to_contain_text("simulator")

    page.get_by_role("button", name="Chip").click()
    expect(page.locator("#map circle")).to_have_count(5)
    expect(page.locator("#map .used text")).to_have_text(["0", "1", "3", "4"])

    job_id = restored.call("POST", "/v1/jobs", endless_job(), restored.key).json()["id"]
    row = page.get_by_role("row").filter(has_text=job_id).last
    row.get_by_role("button", name="Cancel").click()
    expect(row).to_contain_text("cancelled")

    error = json.dumps({"title": "JobFailed", "status": 500, "detail": MARKUP})
    restored.redis().hset(f"quanvo:job:{job_id}", mapping={"status": "failed", "error": error})
    expect(row).to_contain_text(MARKUP)
    expect(page.locator("img, b")).to_have_count(0)

    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("main")).to_be_hidden()
    assert not errors
    assert all(url.startswith(restored.url) for url in loaded)
