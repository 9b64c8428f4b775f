"""Endpoints and desktops as a real browser sees them."""

import io
import json
import os
import uuid
from contextlib import closing
from pathlib import Path
from urllib.parse import urlencode

import pytest
from PIL import Image

from harness import LocalWorker, wait_until
from harness.clients.browser import Browser
from harness.jobs.endpoint import WebApp, endpoint_flags
from harness.network.web import Site
from harness.network.web import page as served_page

pytestmark = pytest.mark.long

APP_WORKS = """['fetched', 'heard', 'streamed'].map(id => document.getElementById(id).textContent).join()
    == 'PUT,HELLO,first' && getComputedStyle(document.querySelector('p')).color == 'rgb(0, 128, 0)'"""

WINDOW = """
import tkinter
root = tkinter.Tk()
root.title("Drawn by a job")
root.geometry("400x300+200+150")
label = tkinter.Label(root, text="Click me", font=("DejaVu Sans", 32), bg="#ff0000", fg="white")
label.pack(fill="both", expand=True)
label.bind("<Button-1>", lambda click: (print(click.x_root, click.y_root), root.destroy()))
root.mainloop()
"""


@pytest.fixture(scope="module")
def browser():
    with closing(Browser()) as started:
        yield started


@pytest.fixture
def visit(browser, cleanup):
    return lambda url: cleanup.closing(browser.open(url))


@pytest.fixture(scope="module")
def workers():
    with (
        closing(LocalWorker(endpoint_flags())) as shared,
        closing(LocalWorker(endpoint_flags("*.sandq.localhost"))) as own,
    ):
        yield {"shared": shared, "own": own}


@pytest.fixture(params=["shared", "own"])
def worker(request, workers):
    """A worker whose endpoints share a host name, and then one that gives each endpoint its own."""
    return workers[request.param]


def fetch(url, **options):
    return f"fetch({json.dumps(url)}, {json.dumps(options)}).then(response => response.json())"


def open_socket(url):
    return f"""new Promise(done => Object.assign(new WebSocket('{url.replace("http", "ws", 1)}'),
        {{onopen: () => done('open'), onerror: () => done('refused')}}))"""


def add_frame(url):
    return f"""new Promise(done => document.body.append(
        Object.assign(document.createElement('iframe'), {{src: '{url}', onload: () => done()}})))"""


def test_an_app_works_from_a_link_that_lacks_its_slash(worker, visit):
    app = WebApp(worker)
    page = visit(app.url[:-1])
    page.wait_for(APP_WORKS)
    seen = page.evaluate(fetch("echo?" + urlencode({"Location": "/echo?moved"})))
    assert seen["path"] == "/echo?moved" and app.token not in seen.get("Referer", "")


def test_an_app_works_in_another_sites_iframe(worker, workers, browser, visit, tmp_path):
    app = WebApp(worker)
    (tmp_path / "outer.html").write_text(f'<iframe src="{app.url}"></iframe>')
    visit((tmp_path / "outer.html").as_uri())
    frame = browser.frame(app.url)
    frame.wait_for(APP_WORKS)
    if worker is workers["own"]:
        assert frame.evaluate(fetch("/echo"))["path"] == "/echo"


def test_one_sandboxs_page_cannot_read_anothers_even_with_its_url(worker, visit):
    nosy, other = WebApp(worker), WebApp(worker)
    secret = other.url + "echo?" + urlencode({"Access-Control-Allow-Origin": "*"})
    other_page = visit(other.url + "echo?" + urlencode({"Set-Cookie": "secret=1; Path=/"}))
    other_page.evaluate("localStorage.secret = 1")
    assert "secret=1" in visit(other.url + "echo").evaluate("document.body.textContent")
    page = visit(nosy.url)

    assert page.evaluate(open_socket(nosy.url + "socket")) == "open"
    assert page.evaluate(open_socket(other.url + "socket")) == "refused"
    for url in (secret, "echo?" + urlencode({"Location": secret})):
        assert page.evaluate(fetch(url)) == {"threw": "TypeError"}, url
    page.evaluate(add_frame(other.url))
    assert page.evaluate("frames[0].document.title") == {"threw": "SecurityError"}
    page.evaluate(f"void (window.popup = open('{other.url}'))")
    page.wait_for("(() => { try { popup.location.href } catch { return true } })()")
    assert page.evaluate("popup.document.title") == {"threw": "SecurityError"}
    page.evaluate("popup.close()")

    assert page.evaluate("localStorage.secret") != "1"
    echoed = visit(nosy.url + "echo").evaluate("document.body.textContent")
    assert '"path"' in echoed and "secret" not in echoed


def test_an_app_gets_no_cookie_of_another_service_on_its_host(workers, visit, cleanup):
    app, site = WebApp(workers["shared"]), cleanup.closing(Site())
    visit(site.url("/", served_page(b"in", set_cookie="login=secret")))
    visit(app.url + "echo?" + urlencode({"Set-Cookie": "login=own"}))
    seen = visit(app.url + "echo").evaluate("document.body.textContent")
    assert '"Cookie": "login=own"' in seen
    assert app.ask("echo", Cookie="of=a-program").value["Cookie"] == "of=a-program"


def test_on_a_shared_host_a_page_has_no_origin_to_keep_anything_in(workers, visit):
    page = visit(WebApp(workers["shared"]).url)
    assert page.evaluate("origin") == "null"
    for script in ("localStorage", "document.cookie", "navigator.serviceWorker.register('app.js')"):
        assert page.evaluate(script) == {"threw": "SecurityError"}, script


def test_with_its_own_origin_a_page_has_storage_and_absolute_paths(workers, visit):
    app, other = WebApp(workers["own"]), WebApp(workers["own"])
    visit(app.url).evaluate("localStorage.kept = 'yes'")
    page = visit(app.url)
    assert page.evaluate("localStorage.kept") == "yes"
    assert page.evaluate(fetch("/echo"))["Host"] == app.host
    assert page.evaluate(open_socket(f"http://{app.host}/socket")) == "open"

    assert app.ask("/echo").status == 404
    assert visit(other.url).evaluate(open_socket(f"http://{app.host}/socket")) == "refused"


def click_the_jobs_window(worker, visit):
    job = {"session": f"desktop-{uuid.uuid4()}", "language": "python-vnc", "limits": {"timeout_ms": 300_000}}
    first = worker.run({**job, "code": "pass"})
    assert first["status"] == "ok", first
    drawing = worker.submit({**job, "code": WINDOW})
    page = visit(first["vnc_url"])

    def picture_of_window():
        assert not worker.results_so_far(drawing)
        picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
        red, green, blue = picture.getpixel((250, 220))
        return picture if red > 240 and max(green, blue) < 16 else None

    picture = wait_until(picture_of_window, "the job's window")
    if "SANDQ_TEST_SCREENSHOT" in os.environ:
        picture.save(Path(os.environ["SANDQ_TEST_SCREENSHOT"]))
    page.click(250, 220)
    assert worker.result(drawing).value["stdout"] == "250 220\n"


def test_a_desktop_shows_the_jobs_window_and_takes_a_click(worker, visit):
    click_the_jobs_window(worker, visit)


@pytest.mark.slow
def test_a_desktop_works_in_its_image_on_an_engine(engine, local, visit):
    engine.need("vnc")
    click_the_jobs_window(local(**engine.flags, **endpoint_flags()), visit)
