"""The status page in a real browser, behind a token."""

import json
import os
import shutil
import subprocess
import tarfile

import pytest
from playwright.sync_api import expect, sync_playwright

from harness.browser import launch
from harness.snapgate import BINARY
from harness.wait import PATIENCE

STORE = "<img src=x onerror=alert(1)>  '\"$(touch ran)`touch ran`!&amp;"
FILES = ["<script>alert(2)<\\script>", '"><svg onload=alert(3)>', "<!--"]

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture
def page(browser, watched):
    """Answers the browser's password prompt with the token."""
    with browser.new_context(
        http_credentials={"username": "anyone", "password": watched.token},
        permissions=["clipboard-read", "clipboard-write"],
    ) as context:
        yield context.new_page()


def test_markup_in_names_stays_text_through_refreshes(page, watched):
    complaints, requests = [], []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda complaint: complaints.append(str(complaint)))
    page.on("request", lambda request: requests.append(request.url))
    watched.publish(STORE, 4, dict.fromkeys(FILES, 1000))
    watched.call("/snapshots")
    page.goto(watched.url)
    expect(page.locator("#readers")).to_contain_text("None open")

    watched.call(f"{watched.open(STORE)}/%3C!--")

    expect(page.locator("#readers progress")).to_have_attribute("value", "1000")
    expect(page.locator("#readers")).to_contain_text(f"{STORE}/snapshot_4")
    assert set(page.locator("#snapshots code").all_text_contents()) == {STORE, *FILES}
    assert page.locator("img, code *, [onload], [onerror]").count() == 0
    assert page.locator("script").count() == page.locator("svg").count() == 1
    assert complaints == []
    assert set(requests) == {f"{watched.url}/"}


def test_copied_lines_work_in_a_shell(page, watched, credentials, tmp_path):
    snapshot = watched.publish(STORE, 4, {"data": 1000})
    shutil.copy(credentials.token_file, tmp_path / "token")
    (tmp_path / "snapgate").symlink_to(BINARY)
    page.goto(watched.url)
    expect(page.locator("#commands")).to_contain_text("onerror")

    printed = []
    for button in page.locator("#commands button").all():
        button.click()
        expect(button).to_have_text("Copied")
        line = page.evaluate("navigator.clipboard.readText()")
        environment = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
        printed.append(subprocess.check_output(["sh", "-c", line], cwd=tmp_path, env=environment))

    data = (snapshot / "data").read_bytes()
    assert json.loads(printed[0])["snapshots"][0]["store"] == STORE
    with tarfile.open(tmp_path / "snapshot.tar") as tar:
        assert tar.extractfile("incoming/snapshot_4/data").read() == data
    assert (tmp_path / "snapshot/snapshot_4/data").read_bytes() == data
    assert not (tmp_path / "ran").exists()


def test_without_a_clipboard_the_line_is_selected(page, watched):
    page.add_init_script("delete Navigator.prototype.clipboard")
    page.goto(watched.url)

    page.locator("#commands button").first.click()

    line = page.locator("#commands code").first.text_content()
    assert page.evaluate("getSelection().toString()") == line


def test_with_the_token_in_the_url_it_refreshes_until_the_gateway_dies(browser, watched):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(watched.url.replace("//", f"//anyone:{watched.token}@"))
        expect(page.locator("#snapshots")).to_contain_text("No snapshot yet")

        watched.publish("late", 4, {"data": 1})
        expect(page.locator("#snapshots")).to_contain_text("late")

        watched.kill()
        expect(page.locator("#state")).to_have_text("unreachable")
