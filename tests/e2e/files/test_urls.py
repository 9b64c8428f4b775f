"""Files by `url`. Every server here is the test's own, on loopback."""

import base64
import hashlib
import random

import pytest

from harness import MIB, wait_until
from harness.network.certificates import CertificateAuthority
from harness.network.web import Site, Stall, page
from harness.system.ports import free_port


@pytest.fixture
def make_site(cleanup):
    return lambda tls=None: cleanup.closing(Site(tls))


@pytest.fixture
def site(make_site):
    return make_site()


def fetching(url, command="cat f", **fields):
    return {"command": command, "files": [{"path": "f", "url": url}], **fields}


def redirect(location, status=302):
    return page(b"moved", status, location=location)


def assert_fails(result, status, code, cause):
    error = result.get("error", {})
    assert (result["status"], error.get("code"), error.get("field")) == (status, code, "files.0.url"), result
    assert cause in error["message"]


def endless(request):
    request.send_response(200)
    request.end_headers()
    for _ in range(64):
        request.wfile.write(bytes(MIB))


@pytest.mark.core
def test_a_file_comes_from_an_allowed_host(site, any_runtime):
    worker = any_runtime(fetch_host=[site.host])
    body = random.randbytes(3 * MIB)
    result = worker.run(fetching(site.url("/a%20b?c=d", page(body)), "sha256sum <f"))
    assert result["stdout"][:64] == hashlib.sha256(body).hexdigest()
    assert worker.run(fetching(site.url("/empty", page()), "wc -c <f"))["stdout"] == "0\n"
    written = worker.run(
        {"op": "file.write", "session": "s", "path": "f", "url": site.url("/f", page(b"abc"))}
    )
    assert written["data"]["size"] == 3


def test_no_host_is_allowed_by_default(site, local):
    result = local().run(fetching(site.url("/", page(b"x"))))
    assert_fails(result, "rejected", "not_allowed", "--fetch-host")
    assert site.requests == []


def test_a_url_that_leads_elsewhere_is_refused_first_or_after_a_redirect(make_site, local, tmp_path):
    site, other = make_site(), make_site()
    worker = local(fetch_host=[site.host])
    (tmp_path / "secret").write_text("secret")
    elsewhere = [
        other.url("/", page(b"secret")),
        f"http://{site.host}@{other.host}/",
        f"http://{other.host}#@{site.host}/",
        f"http://localhost:{site.port}/",
        f"file://{tmp_path}/secret",
        f"ftp://{site.host}/",
        f"gopher://{site.host}/",
    ]
    for url in elsewhere:
        cause = "--fetch-host" if url.startswith("http:") else "only http:// and https://"
        assert_fails(worker.run(fetching(url)), "rejected", "not_allowed", cause)
        result = worker.run(fetching(site.url("/away", redirect(url))))
        assert_fails(result, "rejected", "not_allowed", "redirect")
    assert other.requests == []
    assert [request.line for request in site.requests] == ["GET /away HTTP/1.1"] * len(elsewhere)
    assert_fails(worker.run(fetching("http://[nonsense/")), "rejected", "invalid_job", "well-formed")


def test_a_name_with_a_private_address_needs_that_opened_too(site, local):
    site.routes["/"] = page(b"inside")
    named = f"http://localhost:{site.port}/"
    closed = local(fetch_host=["localhost"])
    assert_fails(closed.run(fetching(named)), "rejected", "not_allowed", "a loopback address")
    assert site.requests == []
    opened = local(fetch_host=["localhost"], fetch_private=["127.0.0.0/8"])
    assert opened.run(fetching(named))["stdout"] == "inside"
    assert site.requests[0].headers["host"] == f"localhost:{site.port}"


def test_a_redirects_address_is_checked_too(make_site, local):
    site, inner = make_site(), make_site()
    worker = local(fetch_host=[site.host, "localhost"])
    result = worker.run(fetching(site.url("/", redirect(f"http://localhost:{inner.port}/"))))
    assert_fails(result, "rejected", "not_allowed", "--fetch-private")
    assert inner.requests == []


def test_opening_an_address_does_not_open_the_clusters_servers(site, local):
    worker = local(fetch_host=["127.0.0.1"], redis=f"redis://{site.host}")
    assert_fails(worker.run(fetching(site.url("/", page()))), "rejected", "not_allowed", "the cluster's own")
    assert site.requests == []


def test_redirects_are_followed_and_carry_no_credentials_to_another_host(make_site, local):
    site, other = make_site(), make_site()
    worker = local(fetch_host=[site.host, other.host])
    site.routes["/a/first"] = redirect("second?x=%2F+y", 301)
    site.routes["/a/second?x=%2F+y"] = redirect(other.url("/a%20b?sig=a%2Bb=", page(b"there")), 307)
    assert worker.run(fetching(f"http://user:word@{site.host}/a/first"))["stdout"] == "there"
    basic = "Basic " + base64.b64encode(b"user:word").decode()
    assert [request.headers["authorization"] for request in site.requests] == [basic, basic]
    assert set(other.requests[0].headers) == {"host", "user-agent", "accept"}

    site.routes["/bare"] = redirect(f"//{other.host}/a%20b?sig=a%2Bb=")
    assert worker.run(fetching(f"http://user:word@{site.host}/bare"))["stdout"] == "there"
    assert "authorization" not in other.requests[1].headers


def test_the_workers_proxy_and_netrc_are_not_used(make_site, local, monkeypatch):
    site, proxy = make_site(), make_site()
    for name in ("http_proxy", "https_proxy", "all_proxy"):
        monkeypatch.setenv(name, f"http://{proxy.host}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    worker = local(fetch_host=[site.host])
    (worker.account.folder / ".netrc").write_text("default login operator password secret\n")
    assert worker.run(fetching(site.url("/", page(b"direct"))))["stdout"] == "direct"
    assert proxy.requests == []
    assert "authorization" not in site.requests[0].headers


def test_a_failure_names_its_cause_and_not_the_url(site, local):
    worker = local(fetch_host=["127.0.0.1"])
    for url, cause in [
        (site.url("/404?token=secret", page(b"no", 404)), "HTTP 404"),
        (site.url("/500?token=secret", page(status=500)), "HTTP 500"),
        (site.url("/nowhere?token=secret", page(status=302)), "HTTP 302"),
        (site.url("/loop?token=secret", redirect("/loop?token=secret")), "more than 10 redirects"),
        (site.url("/cut?token=secret", page(b"half", content_length="8")), "4 bytes"),
        (f"http://user:secret@127.0.0.1:{free_port()}/", "Connection refused"),
    ]:
        result = worker.run(fetching(url))
        assert_fails(result, "error", "fetch_failed", cause)
        assert "secret" not in result["error"]["message"] + worker.worker.log


def test_https_checks_the_certificate_against_the_urls_host(make_site, local, tmp_path, monkeypatch):
    authority = CertificateAuthority(tmp_path, "localhost")
    site = make_site(authority.server_tls)
    site.routes["/"] = page(b"private")
    hosts = ["localhost", site.host]
    job = fetching(f"https://localhost:{site.port}/")
    assert_fails(local(fetch_host=hosts).run(job), "error", "fetch_failed", "certificate")
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.certificate))
    trusting = local(fetch_host=hosts)
    assert trusting.run(job)["stdout"] == "private"
    assert_fails(trusting.run(fetching(f"https://{site.host}/")), "error", "fetch_failed", "certificate")


def test_size_is_bounded_whether_or_not_it_is_announced(site, local):
    worker = local(fetch_host=[site.host], max_fetch_mib=1)
    assert worker.run(fetching(site.url("/most", page(bytes(MIB))), "wc -c <f"))["stdout"] == f"{MIB}\n"
    for route in (page(bytes(MIB + 1)), page(b"x", content_length=str(2**40)), endless):
        assert_fails(worker.run(fetching(site.url("/", route))), "rejected", "too_large", "--max-fetch-mib")


def test_downloads_share_a_bounded_spool(site, local):
    worker = local(fetch_host=[site.host], max_spool_mib=1, slots=2)
    assert_fails(worker.run(fetching(site.url("/", endless))), "rejected", "too_large", "--max-spool-mib")
    filling = fetching(site.url("/all", page(bytes(MIB))), "true")
    stall = Stall()
    stalled = worker.submit(fetching(site.url("/slow", stall)))
    wait_until(stall.reached.is_set, "the request")
    crowded = wait_until(lambda: worker.run(filling).get("error"), "the stalled download to take its room")
    assert (crowded["code"], crowded["retryable"]) == ("no_capacity", True)
    stall.released.set()
    worker.result(stalled)
    assert worker.run(filling)["status"] == "ok"


def test_time_is_bounded(site, local):
    worker = local(fetch_host=[site.host], fetch_timeout_ms=300)
    result = worker.run(fetching(site.url("/", Stall())))
    assert_fails(result, "error", "fetch_failed", "--fetch-timeout-ms")


def test_a_stalled_download_delays_no_other_session(site, local):
    worker = local(fetch_host=[site.host], fetch_timeout_ms=3_600_000, slots=2)
    stall = Stall()
    stalled = worker.submit(fetching(site.url("/slow", stall), session="waits"))
    wait_until(stall.reached.is_set, "the request")
    assert worker.run(fetching(site.url("/", page(b"quick")), session="other"))["stdout"] == "quick"
    assert not worker.results_so_far(stalled)
    stall.released.set()
    assert worker.result(stalled).value["stdout"] == "slowdone"


@pytest.mark.parametrize("ending", [{"op": "cancel", "target": "j"}, {"op": "session.kill", "session": "s"}])
def test_a_stalled_download_can_be_cancelled(site, local, ending):
    worker = local(fetch_host=[site.host], fetch_timeout_ms=3_600_000)
    stall = Stall()
    stalled = worker.submit(fetching(site.url("/", stall), id="j", session="s"))
    wait_until(stall.reached.is_set, "the request")
    worker.run(ending)
    assert worker.result(stalled).value["status"] == "cancelled"
    wait_until(stall.hung_up.is_set, "the worker to hang up")
