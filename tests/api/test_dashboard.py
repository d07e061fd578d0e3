"""The dashboard and /docs, in Chromium."""

import json
import math
import os
import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from harness.jobs import endless_job, job
from harness.lab import Lab, job_body
from harness.services import eventually
from harness.stored import restored_service
from quanvo.remote import Service
from quanvo_circuits.contract.replies import Progress
from quanvo_service.stand_in import Fault, StandIn

pytestmark = pytest.mark.needs_redis

ADMIN = "an-admin-key-for-tests"
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        # Chromium takes lab.test for another machine, and can reach nothing but loopback.
        names = "--host-resolver-rules=MAP lab.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=chromium, args=[names, "--no-proxy-server"])


@pytest.fixture
def page(browser):
    """A page that fails its test on a script error, or on a request to anything but the service."""
    page, requested, errors = browser.new_page(), [], []
    page.set_default_timeout(60_000)
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert not errors
    assert all(
        url.startswith(("http://127.0.0.1:", "http://lab.test:", "data:", "blob:")) for url in requested
    )


@pytest.fixture(scope="module")
def _lab(tmp_path_factory):
    with StandIn(["ibm_manila"]) as ibm, Lab(tmp_path_factory.mktemp("page"), ibm, admin_key=ADMIN) as lab:
        lab.ibm = ibm
        yield lab


@pytest.fixture
def lab(_lab):
    """A service with the stand-in's account and a new key. The jobs that a test leaves are cancelled."""
    _lab.ibm.reset()
    _lab.use_new_key(600)
    yield _lab
    client = Service(_lab.url, _lab.key)
    for live in client.jobs("queued") + client.jobs("running"):
        _lab.cancel(live.id)


def sign_in(page, service, key):
    page.goto(service.url)
    page.get_by_label("API key").fill(key)
    page.get_by_role("button", name="Sign in").click()
    expect(page.locator("main")).to_be_visible()


def rows(page, section, text=None):
    return page.locator(f"#{section} tbody tr").filter(has_text=text)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def test_stored_records_show_with_their_run_cost_and_chip_and_text_stays_text(page, tmp_path):
    with restored_service(tmp_path) as restored:
        page.goto(restored.url)
        page.get_by_label("API key").fill("wrong")
        button(page, "Sign in").click()
        expect(page.get_by_role("alert")).to_contain_text("unknown or revoked")
        sign_in(page, restored, restored.key)
        expect(page.locator("#budgets td")).to_have_text(["ada", "97.7 s", "2.3 s", "0 s"])
        expect(rows(page, "runs", "Run sample")).to_contain_text("2.3 s of 1,000 s")

        button(page, "Chip").click()
        expect(page.locator("#map circle")).to_have_count(5)
        expect(page.locator("#map .used text")).to_have_text(["0", "1", "3", "4"])
        button(page, "Close").click()

        Service(restored.url, restored.key).report("marked", Progress(name=MARKUP, stage=MARKUP))
        restored.call("POST", "/v1/jobs", job(backend={"name": "<b>x</b>"}), restored.key)
        button(page, MARKUP).click()
        expect(page.locator("#opened")).to_contain_text(MARKUP)
        expect(rows(page, "refusals")).to_contain_text("<b>x</b>")
        expect(page.locator("img, b")).to_have_count(0)


def test_a_new_user_sees_a_command_that_works_and_totals_that_say_whose_they_are(page, lab):
    lab.call("POST", "/v1/jobs?wait=90", job(), ADMIN)
    sign_in(page, lab, lab.key)
    expect(page.locator("#left")).to_have_text("600 s left")
    expect(page.locator("#totals h2")).to_have_text("Whole service, all keys")
    expect(page.locator("#train-command")).to_contain_text(f"--url {lab.url}")
    if shutil.which("curl"):
        command, environment = page.locator("#curl-command").inner_text(), {"QUANVO_API_KEY": lab.key}
        reply = subprocess.check_output(command, shell=True, env=os.environ | environment)
        assert json.loads(reply)["status"] == "done"
        expect(rows(page, "jobs", "done")).to_have_count(1)
        expect(page.locator("#first-job")).to_be_hidden()


def test_a_run_shows_its_progress_and_cost_opens_onto_its_jobs_and_is_cancelled_whole(page, lab):
    paid = job_body(fields={"run": "paid"}, max_qpu_seconds=60)
    spent = lab.run(paid)["usage"]["qpu_seconds"]
    lab.ibm.queue_seconds = math.inf
    waiting = lab.submit(job_body(fields={"run": "paid"}, max_qpu_seconds=60))
    lab.call("POST", "/v1/jobs?wait=90", job(run="other"), lab.key)
    Service(lab.url, lab.key).report("paid", Progress(name="Heartbeats", step=3, steps=12, stage="epoch 1/4"))
    sign_in(page, lab, lab.key)
    run = rows(page, "runs", "Heartbeats")
    for text in (
        lab.owner,
        "ibm:ibm_manila",
        "3 of 12",
        "epoch 1/4",
        "2 jobs",
        f"{round(spent, 1):g} s of 60 s",
        "reserved",
    ):
        expect(run).to_contain_text(text)
    expect(rows(page, "jobs")).to_have_count(3)
    button(run, "Heartbeats").click()
    expect(rows(page, "jobs")).to_have_count(2)

    page.once("dialog", lambda question: question.accept())
    button(run, "Cancel").click()
    expect(run).to_contain_text("cancelled")
    assert lab.job(waiting)["status"] == "cancelled"
    assert lab.post(job_body(fields={"run": "paid"})).status == 409
    expect(rows(page, "refusals")).to_contain_text("the run paid was cancelled")


def test_a_double_click_cancels_one_job_and_paid_work_only_after_a_confirmation(page, lab):
    lab.ibm.queue_seconds = math.inf
    paid, *free = (lab.submit(body) for body in (job_body(), *[endless_job()] * 3))
    sign_in(page, lab, lab.key)
    cancel = button(rows(page, "jobs", free[1]), "Cancel")
    cancel.hover()
    page.mouse.down(click_count=1)
    page.mouse.up(click_count=1)
    free.append(lab.submit(endless_job()))  # which moves another job's button under the pointer
    expect(rows(page, "jobs", free[3])).to_be_visible()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)

    questions = []
    page.once("dialog", lambda question: (questions.append(question.message), question.dismiss()))
    button(rows(page, "jobs", paid), "Cancel").click()
    expect(rows(page, "jobs", "cancelled")).to_have_count(1)
    assert [lab.job(one)["status"] == "cancelled" for one in free] == [False, True, False, False]
    assert (paid in questions[0], lab.job(paid)["cancel_requested"]) == (True, False)
    page.once("dialog", lambda question: question.accept())
    button(rows(page, "jobs", paid), "Cancel").click()
    expect(rows(page, "jobs", paid)).to_contain_text("cancelled")


def test_a_job_that_ibm_refused_has_plain_words_and_no_chip_and_is_found_behind_forty_more(page, lab):
    lab.ibm.inject("submit", Fault(status=400))
    failed = lab.run(job_body())["id"]
    for _ in range(40):
        lab.post(job(), wait=90)
    sign_in(page, lab, lab.key)
    row, jobs = rows(page, "jobs", failed), page.locator("#jobs")
    expect(row).to_have_count(0)
    for _ in range(4):
        first = rows(page, "jobs").first.locator("code").inner_text()
        button(jobs, "Older").click()
        expect(rows(page, "jobs", first)).to_have_count(0)
    expect(row).to_contain_text("Injected fault")
    assert "{" not in row.inner_text()
    expect(button(row, "Chip")).to_have_count(0)
    assert lab.call("GET", f"/v1/jobs/{failed}/chip", key=lab.key).status == 404

    jobs.get_by_label("Status").select_option("done")
    expect(rows(page, "jobs", "done")).to_have_count(10)
    jobs.get_by_label("Status").select_option("failed")
    expect(rows(page, "jobs")).to_contain_text([failed])
    jobs.get_by_label("Status").select_option("")
    expect(rows(page, "jobs")).to_have_count(10)
    jobs.get_by_label("Search jobs").fill("IBM")
    expect(rows(page, "jobs")).to_contain_text([failed])


def test_a_hardware_job_of_three_parts_has_one_count_of_progress(page, lab):
    lab.ibm.queue_seconds = math.inf
    job_id = lab.submit(job_body(10, shots=40_000))
    sign_in(page, lab, lab.key)
    row = rows(page, "jobs", job_id)
    expect(row).to_contain_text("0 of 3")
    expect(row).to_contain_text("queue")
    assert row.inner_text().count(" of ") == 1
    lab.ibm.release()
    expect(row).to_contain_text("3 of 3")
    assert len(lab.ended(job_id)["result"]["expectations"]) == 10


@pytest.mark.parametrize("width", [360, 800, 1280])
def test_long_names_push_nothing_out_of_sight(page, lab, width):
    name = f"{width}".ljust(64, "W")
    key = lab.keys("create", name, 123_456)
    client = Service(lab.url, key)
    lab.call("POST", "/v1/jobs", endless_job() | {"run": "R" * 64}, key)
    client.report("R" * 64, Progress(name="N" * 200, stage="S" * 200, step=123_456, steps=1_000_000))
    page.set_viewport_size({"width": width, "height": 800})
    sign_in(page, lab, key)
    expect(button(page, "Cancel")).to_have_count(2)
    shown = page.locator("main td:visible, button:visible, .running, #left")
    boxes = shown.evaluate_all("all => all.map((one) => one.getBoundingClientRect().toJSON())")
    assert 0 <= min(box["left"] for box in boxes) < max(box["right"] for box in boxes) <= width
    assert page.locator("html").evaluate("html => html.scrollWidth") <= width
    client.cancel_run("R" * 64)


def test_warnings_stay_in_view_and_signing_out_needs_no_service(page, start_service):
    service = start_service(workers=0, admin_key=ADMIN)
    for _ in range(10):
        service.call("POST", "/v1/jobs", job(), ADMIN)
    page.set_viewport_size({"width": 400, "height": 500})
    sign_in(page, service, ADMIN)
    warning = page.get_by_role("alert")
    expect(warning).to_contain_text("No simulator worker")
    page.locator("#workers").scroll_into_view_if_needed()
    expect(warning).to_be_in_viewport()
    for role, words in ("redis", "Redis does not answer"), ("api", "The service does not answer"):
        (process,) = eventually(lambda role=role: service.processes(role))
        process.suspend()
        try:
            expect(warning).to_contain_text(words)
        finally:
            process.resume()
        expect(warning).to_contain_text("No simulator worker")

    service.stop()
    button(page, "Sign out").click()
    expect(page.get_by_label("API key")).to_be_visible()
    expect(page.locator("td")).to_have_count(0)
    assert "admin" not in page.locator("body").text_content()


def test_over_plain_http_from_elsewhere_the_key_is_sent_only_with_consent(page, lab):
    page.goto(lab.url.replace("127.0.0.1", "lab.test"))
    page.get_by_label("API key").fill(lab.key)
    button(page, "Sign in").click()
    assert page.locator("html").evaluate("() => sessionStorage.length") == 0
    page.get_by_label("Send the key unencrypted anyway").check()
    button(page, "Sign in").click()
    expect(page.locator("#caller")).to_have_text(lab.owner)


def test_the_api_page_needs_no_internet_and_its_example_returns_a_result(page, service):
    page.goto(f"{service.url}/docs")
    operation = page.locator(".opblock-post").first
    operation.locator(".opblock-summary-control").click()
    button(operation, "Try it out").click()
    button(operation, "Execute").click()
    reply = operation.locator(".live-responses-table .response")
    expect(reply).to_contain_text('"status": "done"')
    expect(reply).to_contain_text('"expectations": [')
