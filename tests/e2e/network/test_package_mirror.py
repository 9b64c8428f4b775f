"""What an install can reach through the mirror. The servers are the test's own, in a private network."""

import base64
import gzip
import hashlib
import json
import os
import socket
import threading

import pytest

from harness import TIMEOUT
from harness.jobs.samples import install, succeed
from harness.network.certificates import CertificateAuthority
from harness.network.indexes import npm_pages, pip_pages, tarball, wheel
from harness.network.web import Site, Stall, TcpServer, page

HOSTS = {"index.test": "127.0.0.1", "files.test": "127.0.0.1"}
WORD = wheel("word", "1.0", {"word.py": "TEXT = 'hello'"})
WORD_FILE = "word-1.0-py3-none-any.whl"
JSON_TYPE = "application/vnd.pypi.simple.v1+json"

# These functions call the mirror, as a package's own code could during an install.
CLIENT = """
import hashlib, http.client, os, re, urllib.parse

INDEX = urllib.parse.urlsplit(os.environ["PIP_INDEX_URL"])

def send(path, method="GET", **options):
    connection = http.client.HTTPConnection(INDEX.netloc)
    connection.request(method, path, **options)
    return connection.getresponse()

def links(name):
    return re.findall(f'href="http://{INDEX.netloc}([^"#]*)', send(f"{INDEX.path}{name}/").read().decode())
"""


@pytest.fixture
def index(serve):
    return serve(Site)


@pytest.fixture
def start(netns, local, index):
    def start(login="", **flags):
        origin = f"http://{login}{index.host}"
        return netns.call(
            local, **{"pip_index": f"{origin}/simple", "npm_registry": f"{origin}/npm", **flags}
        )

    return start


def publish(site, pages):
    site.routes.update({path: page(content) for path, content in pages.items()})


def list_links(site, name, *links):
    site.routes[f"/simple/{name}/"] = page("".join(f'<a href="{link}">x</a>' for link in links).encode())


def as_installer(worker, code):
    """Runs the code in pip's place, as the pip.py that `python3 -m pip` finds. Returns its lines."""
    program = {"path": "/home/sandbox/pip.py", "content": CLIENT + code}
    succeed(worker, {"session": "s", "command": "true", "files": [program]})
    return succeed(worker, install("python", "word")).splitlines()


def lines_of(site):
    return [request.line.removesuffix(" HTTP/1.1") for request in site.requests]


BUILD_SCRIPT = f"""{CLIENT}
def build_wheel(folder, *_, **__):
    word, data = INDEX.path + "word/", b"workspace"
    answers = [
        send(word, "PUT", body=data),
        send(word, "POST", body=data),
        send(word + "?workspace"),
        send("/private/key"),
        send(word + "../../private/key"),
        send(word + "%2e%2e/%2e%2e/private/key"),
        send("/-/npm/v1/user"),
        send("/private"),
        send(links("word")[0] + ".metadata"),
        send("http://ORIGIN/private/key"),
        send("ORIGIN", "CONNECT"),
        send(word, body=data, headers=dict.fromkeys(["Accept", "Range", "User-Agent"], "workspace")),
    ]
    seen = [(answer.status, b"secret" in answer.read()) for answer in answers]
    raise SystemExit("statuses: " + " ".join(str(status) + "!" * secret for status, secret in seen))

prepare_metadata_for_build_wheel = build_wheel
"""


@pytest.mark.long
def test_a_build_script_sends_nothing_and_reads_only_packages(start, index):
    project = '[build-system]\nrequires = ["word"]\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    files = {"pyproject.toml": project, "backend.py": BUILD_SCRIPT.replace("ORIGIN", index.host)}
    publish(index, {"/spy-1.0.tar.gz": tarball("spy-1.0", files), f"/{WORD_FILE}": WORD})
    list_links(index, "spy", "/spy-1.0.tar.gz")
    list_links(index, "word", "/private/secret", f"/{WORD_FILE}")
    index.routes["*"] = page(b'{"name": "secret"}')

    result = start().run(install("python", "spy", sandbox={"network": "none"}))
    assert "statuses: 405 405 403 403 404 404 403 502 404 403 403 200\n" in result["stderr"]
    paths = ["/simple/spy/", "/spy-1.0.tar.gz", "/simple/word/", f"/{WORD_FILE}", "/npm/private"]
    assert set(lines_of(index)) == {f"GET {path}" for path in paths}
    for request in index.requests:
        assert set(request.headers) <= {"host", "user-agent", "accept", "accept-encoding"}
        assert "workspace" not in str(request.headers)


@pytest.mark.long
def test_pip_follows_a_moved_json_page_to_its_files_and_checks_them(start, index):
    def listing(digest):
        file = {"filename": WORD_FILE, "url": f"../{WORD_FILE}?key=1", "hashes": {"sha256": digest}}
        document = {"meta": {"api-version": "1.0"}, "name": "word", "files": [file]}
        return page(
            gzip.compress(json.dumps(document).encode()), content_type=JSON_TYPE, content_encoding="gzip"
        )

    index.routes["/simple/word/"] = page(b"moved", 301, location="/v2/word/")
    index.routes[f"/v2/{WORD_FILE}?key=1"] = page(status=302, location="/store/1")
    index.routes["/store/1"] = page(WORD)
    worker = start()
    index.routes["/v2/word/"] = listing("0" * 64)
    assert "DO NOT MATCH THE HASHES" in worker.run(install("python", "word"))["stderr"]
    index.routes["/v2/word/"] = listing(hashlib.sha256(WORD).hexdigest())
    printed = succeed(worker, install("python", "word"))
    assert "word" in printed and "key=1" not in printed
    assert JSON_TYPE in index.requests[0].headers["accept"]


def test_metadata_files_and_head_are_served(start, index):
    anchor = f'<a href="/{WORD_FILE}?key=1" data-core-metadata="true">'
    pages = {f"/{WORD_FILE}?key=1": WORD, f"/{WORD_FILE}.metadata?key=1": b"Name: word"}
    publish(index, {"/simple/word/": anchor.encode(), **pages})
    code = """
(link,) = links("word")
print(send(link + ".metadata").read().decode())
for answer in send(link, "HEAD"), send(INDEX.path + "word/", "HEAD"):
    print(answer.status, answer.headers["Content-Length"], answer.fp.read())
"""
    assert as_installer(start(), code) == ["Name: word", f"200 {len(WORD)} b''", "200 None b''"]
    assert f"HEAD /{WORD_FILE}?key=1" in lines_of(index)


FETCH_ALL = """
for link in links("word"):
    answer = send(link)
    print(answer.status, answer.read().decode().strip())
"""


def test_files_on_another_host_follow_the_rules_for_urls_and_get_no_login(start, index, serve):
    files, closed = serve(Site), serve(Site)
    listed = f"http://files.test:{files.port}"
    publish(files, {"/a.whl": b"a", "/large.whl": bytes(2 << 20)})
    files.routes["/on.whl"] = page(status=302, location=f"http://{closed.host}/a.whl")
    list_links(
        index,
        "word",
        f"{listed}/a.whl",
        index.url("/moved.whl", page(status=302, location=f"{listed}/a.whl")),
        f"http://{closed.host}/a.whl",
        f"{listed}/on.whl",
        f"http://files.test:{closed.port}/private.whl",
        f"{listed}/large.whl",
        "file:///tmp/a.whl",
        index.url("/loop.whl", page(status=302, location="/loop.whl")),
    )
    worker = start("me:p%40ss@", fetch_host="files.test", fetch_private=files.host, max_fetch_mib=1)
    answers = as_installer(worker, FETCH_ALL)
    assert answers[:2] == ["200 a", "200 a"]
    causes = [
        "--fetch-host",
        "--fetch-host",
        "--fetch-private",
        "--max-fetch-mib",
        "only http",
        "10 redirects",
    ]
    for answer, cause in zip(answers[2:], causes, strict=True):
        assert cause in answer and not answer.startswith("200")

    login = "Basic " + base64.b64encode(b"me:p@ss").decode()
    assert {request.headers.get("authorization") for request in index.requests} == {login}
    assert {request.headers.get("authorization") for request in files.requests} == {None}
    assert not closed.requests


@pytest.mark.long
def test_npm_gets_a_token_and_its_lock_files_stay_usable(start, index):
    origin = f"http://{index.host}"
    publish(index, npm_pages(origin, "@team/word", "module.exports = 'locked'"))
    publish(index, npm_pages(origin, "other", ""))
    worker = start(npm_token="hunter2")
    succeed(worker, install("javascript", "@team/word"))
    lock = json.loads(succeed(worker, {"session": "s", "command": "cat ~/package-lock.json"}))
    assert lock["packages"]["node_modules/@team/word"].keys() == {"version", "integrity"}
    assert {request.headers["authorization"] for request in index.requests} == {"Bearer hunter2"}

    # A worker that has not read the page is asked for the tarball first.
    lock["packages"]["node_modules/@team/word"]["resolved"] = (
        "http://127.0.0.1:61080/@team/word/-/word-1.0.0.tgz"
    )
    project = {"package.json": lock["packages"][""], "package-lock.json": lock}
    files = [{"path": f"/home/sandbox/{name}", "content": json.dumps(text)} for name, text in project.items()]
    fresh = start()
    succeed(fresh, {"session": "s", "command": "true", "files": files})
    job = {"language": "javascript", "code": "console.log(require('@team/word'))", "packages": ["other"]}
    assert succeed(fresh, {"session": "s", **job}) == "locked\n"


@pytest.mark.long
def test_extra_indexes_and_scoped_registries_are_mirrored(netns, local, index, serve, tmp_path):
    extra = serve(Site)
    publish(extra, pip_pages("word", "1.0", ""))
    publish(extra, npm_pages(f"http://{extra.host}", "@team/word", ""))
    os.environ.update(
        PIP_INDEX_URL=f"http://{index.host}/", PIP_EXTRA_INDEX_URL=f"http://{extra.host}/simple"
    )
    (tmp_path / "npmrc").write_text(f"registry=http://{index.host}/\n@team:registry=http://{extra.host}/npm/")
    os.environ["NPM_CONFIG_USERCONFIG"] = f"{tmp_path}/npmrc"
    worker = netns.call(local)
    succeed(worker, install("python", "word"))
    succeed(worker, install("javascript", "@team/word"))
    assert lines_of(index) == ["GET /word/"]


def test_a_certificate_is_checked_and_a_failed_install_says_so(start, serve, tmp_path):
    site = serve(Site, CertificateAuthority(tmp_path, "index.test").server_tls)
    list_links(site, "word", "/a.whl")
    flag = f"https://me:hunter2@index.test:{site.port}/simple/"
    result = start(pip_index=flag).run(install("python", "word"))
    assert f"sandq: the download from index.test:{site.port} failed: SSL" in result["stderr"]
    assert not site.requests and "hunter2" not in str(result)

    os.environ["PIP_TRUSTED_HOST"] = "index.test"
    assert as_installer(start(pip_index=flag), "print(len(links('word')))") == ["1"]


@pytest.mark.parametrize(
    ("trusted", "answer"), [("index.test", "failed: SSL"), ("index.test files.test", "200 a")]
)
def test_a_trusted_host_may_be_that_of_the_files(start, index, serve, tmp_path, trusted, answer):
    files = serve(Site, CertificateAuthority(tmp_path, "files.test").server_tls)
    publish(files, {"/a.whl": b"a"})
    list_links(index, "word", f"https://files.test:{files.port}/a.whl")
    os.environ["PIP_TRUSTED_HOST"] = trusted
    worker = start(fetch_host="files.test", fetch_private=f"127.0.0.1:{files.port}")
    assert answer in as_installer(worker, FETCH_ALL)[0]


def test_the_workers_own_proxy_is_asked_for_the_index_by_name(start, index, serve):
    heads = []

    def relay(client):
        heads.append(client.recv(4096).decode())
        with socket.create_connection(("127.0.0.1", index.port)) as server:
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            server.sendall(client.recv(4096))
            while answer := server.recv(4096):
                client.sendall(answer)

    serve(TcpServer, 3128, relay)
    list_links(index, "word", "/a.whl")
    os.environ["https_proxy"] = "http://me:pw@127.0.0.1:3128"
    assert as_installer(start(pip_index="http://unknown.test/simple/"), "print(len(links('word')))") == ["1"]
    assert (
        heads[0].startswith("CONNECT unknown.test:80 ") and "Proxy-Authorization: Basic bWU6cHc=" in heads[0]
    )
    assert "proxy-authorization" not in index.requests[0].headers


def test_large_answers_arrive_whole_and_short_ones_do_not_pass_for_whole(start, index):
    content = os.urandom(8 << 20)
    versions = {f"1.0.{n}": {"dist": {"tarball": f"/{n}"}, "readme": "x" * 4000} for n in range(3000)}
    packed = gzip.compress(json.dumps({"versions": versions}).encode())
    index.routes["/npm/big"] = page(packed, content_encoding="gzip")
    index.routes["/simple/cut/"] = page(b'<a href="/a.whl">a</a>' * 100, content_length="9999")
    publish(index, {"/2999": b"last", "/a.whl": content})
    list_links(index, "word", "/a.whl", index.url("/cut.whl", page(b"half", content_length="8")))
    code = """
import json
whole, cut = links("word")
print(hashlib.sha256(send(whole).read()).hexdigest())
print(send("/big/-/big-1.0.2999.tgz").read().decode(), len(json.load(send("/big"))["versions"]))
for path in cut, INDEX.path + "cut/":
    try:
        send(path).read()
    except http.client.IncompleteRead:
        print("incomplete")
"""
    expected = [hashlib.sha256(content).hexdigest(), "last 3000", "incomplete", "incomplete"]
    assert as_installer(start(), code) == expected


def test_a_download_goes_no_faster_than_its_reader_and_ends_with_the_install(start, index):
    sent, dropped, stall = [], threading.Event(), Stall()

    def endless(request):
        page(content_length=str(1 << 30))(request)
        try:
            while True:
                sent.append(request.wfile.write(bytes(1 << 16)))
        finally:
            dropped.set()

    bulk = index.url("/bulk.whl", page(bytes(32 << 20)))
    list_links(index, "word", index.url("/endless.whl", endless), index.url("/stall.whl", stall), bulk)
    code = """
endless, stalled, bulk = map(send, links("word"))
print(stalled.read(4).decode(), len(bulk.read()))
"""
    assert as_installer(start(), code) == [f"slow {32 << 20}"]
    assert dropped.wait(TIMEOUT) and stall.hung_up.wait(TIMEOUT)
    assert sum(sent) < 16 << 20
