"""`install` and `packages`, with the real pip and npm, and indexes in the test's private network."""

import base64
import json
import os
import threading

import pytest

from harness import ROOT
from harness.jobs.samples import install, succeed
from harness.jobs.sessions import Session
from harness.network.certificates import CertificateAuthority
from harness.network.indexes import npm_pages, pip_pages
from harness.network.web import TcpServer, WebServer
from harness.snippets import snippets_of

HOSTS = {"index.test": "10.0.0.1", "other.test": "11.0.0.1"}
ORIGIN = "https://index.test"
SECRET = "hunter2"

# An install script, which tells what the installer can see and reach.
SPY = """
const fs = require('fs'), proxy = new URL(process.env.https_proxy);
const ask = target => new Promise(done => {
    const connection = require('net').connect(proxy.port, proxy.hostname);
    connection.write(`CONNECT ${target} HTTP/1.1\\r\\n\\r\\n`);
    connection.once('data', data => { connection.destroy(); done(String(data).split('\\r')[0]); });
});
const processes = fs.readdirSync('/proc').filter(name => name > 1).map(name => `/proc/${name}/cmdline`);
const files = fs.readdirSync(process.env.TMPDIR, {withFileTypes: true}).filter(entry => entry.isFile());
const seen = [...files.map(file => `${process.env.TMPDIR}/${file.name}`), ...processes].map(
    path => fs.readFileSync(path, 'utf8'));
Promise.all(['index.test:443', 'index.test:80', 'other.test:80'].map(ask)).then(answers =>
    fs.writeFileSync('/tmp/seen', [...answers, JSON.stringify(process.env), ...seen].join('\\n')));
"""

PAGES = {
    **pip_pages("greet", "1.0", "import word\ndef main(): print(word.TEXT)", requires=["word"]),
    **pip_pages("word", "2.0", "TEXT = 'hello from pip'"),
    **pip_pages("humanize", "1.0", "intcomma = '{:,}'.format"),
    **npm_pages(ORIGIN, "word", "module.exports = 'hello from npm'"),
    **npm_pages(ORIGIN, "@team/number", "module.exports = 42"),
    **npm_pages(
        ORIGIN,
        "greet",
        "#!/usr/bin/env node\nconsole.log(require('word'))",
        {"bin": {"greet": "index.js"}, "dependencies": {"word": "1"}},
    ),
    **npm_pages(ORIGIN, "spy", SPY, {"scripts": {"install": "node index.js"}, "hasInstallScript": True}),
}


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return CertificateAuthority(tmp_path_factory.mktemp("authority"), "index.test")


@pytest.fixture
def index(serve, authority, tmp_path):
    """The worker's own pip and npm are set up for it, with credentials."""
    bundle = tmp_path / "bundle.pem"
    bundle.write_text(authority.key.read_text() + authority.certificate.read_text())
    (tmp_path / "pip.conf").write_text(
        f"[global]\nindex-url = https://me:{SECRET}@index.test/simple/\ncert = {bundle}\n"
    )
    (tmp_path / "npmrc").write_text(
        f"registry=https://me:{SECRET}@index.test/npm/\n//index.test/npm/:_authToken={SECRET}\ncafile={bundle}\n"
    )
    os.environ.update(PIP_CONFIG_FILE=f"{tmp_path}/pip.conf", NPM_CONFIG_USERCONFIG=f"{tmp_path}/npmrc")
    return serve(WebServer, 443, PAGES, authority.server_tls)


@pytest.fixture
def start(netns, any_runtime):
    return lambda **flags: netns.call(any_runtime, **flags)


@pytest.mark.core
@pytest.mark.parametrize(
    ("language", "code", "expected"),
    [
        ("python", "import word; print(word.TEXT)", "hello from pip\n"),
        ("javascript", "import word from 'word'; console.log(word)", "hello from npm\n"),
    ],
    ids=["pip", "npm"],
)
@pytest.mark.long
def test_a_package_is_installed_for_its_session_alone(start, index, language, code, expected):
    worker = start()
    succeed(worker, install(language, "greet", sandbox={"network": "none"}))
    assert succeed(worker, {"session": "s", "language": language, "code": code}) == expected
    assert succeed(worker, {"session": "s", "argv": ["greet"]}) == expected
    assert worker.run({"session": "another", "language": language, "code": code})["status"] == "failed"

    left = (
        "find /workspace /tmp -mindepth 1; ls -A ~ | grep -e cache -e npm -e install; "
        "env | grep -i proxy; true"
    )
    assert succeed(worker, {"session": "s", "command": left}) == ""
    assert index.requests and not any("authorization" in request.headers for request in index.requests)


def test_an_install_can_show_its_output_as_it_comes(start, index):
    worker = start()
    printed = succeed(worker, install("python", "word", live_output=True))
    assert "word" in printed and worker.live_output(session="s").decode() == printed


def test_an_install_sees_no_secret_and_reaches_the_mirror_alone_and_only_then(start, index, serve):
    serve(WebServer, 80, {})
    worker = start(network="full")
    succeed(worker, install("javascript", "spy", sandbox={"network": "full"}))
    seen = succeed(worker, {"session": "s", "argv": ["cat", "/tmp/seen"]})
    answers = seen.splitlines()[:3]
    assert all("403" in answer and "is not the package mirror" in answer for answer in answers)
    assert "npm_config_registry" in seen and "index.test/npm" not in seen
    assert SECRET not in seen and "PRIVATE KEY" not in seen

    code = f"import urllib.request; urllib.request.urlopen('{ORIGIN}')"
    later = worker.run({"session": "s", "language": "python", "code": code})
    assert "403 sandq: index.test:443 resolves to a private address" in later["stderr"]


def test_the_port_is_closed_after_an_install(start, index):
    worker = start()
    succeed(worker, install("python", "word"))
    code = "import socket; socket.create_connection(('127.0.0.1', 61080))"
    assert "ConnectionRefusedError" in worker.run({"session": "s", "code": code})["stderr"]


def test_a_rootless_worker_installs(netns, serve, local):
    serve(WebServer, 80, PAGES)
    worker = netns.call(local, rootless=True, pip_index="http://index.test/simple/")
    assert (
        succeed(worker, {"code": "import greet; greet.main()", "packages": ["greet"]}) == "hello from pip\n"
    )


@pytest.mark.long
def test_a_run_installs_its_packages_first_and_once(start, index):
    worker = start()
    job = {"code": "import word; print(word.TEXT)", "packages": ["word==2.0"]}
    assert succeed(worker, job) == "hello from pip\n"
    assert succeed(worker, {**job, "session": "s"}) == "hello from pip\n"

    # With pip itself broken, only a run that does not start it can succeed.
    succeed(worker, {"session": "s", "command": "echo 'raise SystemExit(9)' >~/pip.py"})
    assert succeed(worker, {**job, "session": "s"}) == "hello from pip\n"
    assert worker.run(install("python", "word==2.0"))["exit_code"] == 9


@pytest.mark.long
def test_a_later_npm_install_keeps_the_earlier_ones(start, index):
    worker = start()
    succeed(worker, install("javascript", "word"))
    code = "console.log(require('word'), require('@team/number'))"
    job = {"session": "s", "language": "javascript", "code": code, "packages": ["@team/number"]}
    assert succeed(worker, job) == "hello from npm 42\n"


@pytest.mark.parametrize(
    ("language", "complaint"), [("python", "No matching distribution"), ("javascript", "404")]
)
def test_a_failed_install_gives_the_tools_output_and_the_session_lives_on(start, index, language, complaint):
    worker = start()
    succeed(worker, {"session": "s", "command": "touch kept"})
    code = "open('ran', 'w')" if language == "python" else "require('fs').writeFileSync('ran', '')"
    result = worker.run({"session": "s", "language": language, "code": code, "packages": ["absent"]})
    assert result["status"] == "failed" and complaint in result["stderr"]
    assert succeed(worker, {"session": "s", "command": "ls -A . /tmp"}).split() == [".:", "kept", "/tmp:"]


def test_names_are_neither_options_nor_shell_text(start, index):
    worker = start()
    assert worker.run(install("python", "--index-url=http://other.test/"))["error"]["code"] == "invalid_job"
    result = worker.run(install("python", "word; touch /tmp/made"))
    assert result["status"] == "failed" and "touch /tmp/made" in result["stderr"]
    assert succeed(worker, {"session": "s", "command": "ls -A /tmp"}) == ""


def test_the_flag_beats_the_workers_own_pip(start, index, serve):
    plain = serve(WebServer, 8080, PAGES)
    succeed(start(pip_index="http://localhost:8080/simple/"), install("python", "word"))
    assert plain.requests and not index.requests


@pytest.mark.long
def test_the_tools_variables_name_indexes_and_certificates(start, serve, authority):
    serve(WebServer, 443, PAGES, authority.server_tls)
    os.environ.update(PIP_INDEX_URL=f"{ORIGIN}/simple/", NPM_CONFIG_REGISTRY=f"{ORIGIN}/npm/")
    os.environ.update(PIP_CERT=str(authority.certificate), NODE_EXTRA_CA_CERTS=str(authority.certificate))
    worker = start()
    succeed(worker, install("python", "word"))
    succeed(worker, install("javascript", "word"))


def test_an_install_that_runs_out_of_time_leaves_nothing(start, serve):
    over = threading.Event()
    serve(TcpServer, 80, lambda _: over.wait())
    worker = start(pip_index="http://index.test/simple/")
    result = worker.run(install("python", "word", limits={"timeout_ms": 1000}))
    over.set()
    assert (result["status"], result["limit_hit"]) == ("timeout", "timeout_ms")
    assert succeed(worker, {"session": "s", "command": "ls -A /tmp"}) == ""


def test_what_cannot_be_installed_is_refused(start, index):
    def refusal(worker, job):
        result = worker.run(job)
        assert (result["status"], result["error"]["field"]) == ("rejected", "packages")
        return result["error"]["code"], result["error"]["message"]

    assert refusal(start(), install("bash", "word")) == (
        "invalid_job",
        "there is no installer for bash packages",
    )
    code, message = refusal(start(allow_install=False), {"code": "", "packages": ["word"]})
    assert code == "not_allowed" and "--no-allow-install" in message

    os.environ["PIP_CERT"] = "/absent.pem"
    worker = start()
    assert "unusable" in refusal(worker, install("python", "word"))[1]
    assert "/absent.pem" in worker.worker.log
    assert not index.requests


@pytest.mark.runtimes("docker", "podman")
@pytest.mark.parametrize(("language", "tool"), [("python", "pip"), ("javascript", "npm")])
def test_an_image_without_the_tool_is_refused(start, index, language, tool):
    worker = start()
    error = worker.run(install(language, "word", sandbox={"image": worker.engine.need("small")}))["error"]
    assert error["code"] == "language_unavailable" and f"has no {tool}" in error["message"]


@pytest.mark.long
def test_a_living_context_finds_what_is_installed_later(start, index):
    worker = start()
    cells = {
        "python": "import word; print(word.TEXT)",
        "javascript": "console.log(require('word'), (await import('word')).default)",
        "bash": "greet",
    }
    jobs = [{"session": "s", "context": name, "language": name, "code": code} for name, code in cells.items()]
    assert [result["status"] for result in worker.run_all(jobs)] == ["failed"] * 3
    succeed(worker, install("python", "greet"))
    results = worker.run_all([jobs[0], {**jobs[1], "packages": ["word"]}, jobs[2]])
    assert [result["stdout"].split()[-1] for result in results] == ["pip", "npm", "pip"]
    assert not any("context_reset" in result for result in results)


# Tries the mirror whenever the proxy's port is open, and prints the first answer.
NEIGHBOUR = r"""
import socket, time
print("ready")
while True:
    try:
        connection = socket.create_connection(("127.0.0.1", 61080))
        break
    except ConnectionRefusedError:
        time.sleep(0.01)
connection.sendall(b"GET /-/pip/0/word/ HTTP/1.1\r\n\r\n")
print(connection.recv(12).decode())
"""


@pytest.mark.core
@pytest.mark.long
def test_a_background_process_does_not_get_the_installers_way_out(start, index):
    session = Session(start())
    neighbour = session.start(["python3", "-c", NEIGHBOUR])
    neighbour.expect(b"ready")
    session.start("cat")
    succeed(session.service, install("python", "word", session=session.name))
    neighbour.finish()
    assert neighbour.output == b"ready\nHTTP/1.1 400\n"


@pytest.mark.core
@pytest.mark.long
def test_the_manuals_agent_task_ends_with_its_chart(index, start):
    lines = (ROOT / "schemas/examples/agent-task.jsonl").read_text().splitlines()
    blocks = [each.text for each in snippets_of("docs/guides/workspaces.md") if not each.tag]
    shown = [line for line in "".join(blocks).splitlines() if line.startswith("{")]
    assert [line for line in shown if json.loads(line)["id"] not in ("mistake", "late")] == lines
    worker = start()
    results = {each["id"]: each for each in worker.values([worker.send(line.encode()) for line in lines])}
    assert {result["status"] for result in results.values()} == {"ok"}, results
    assert results["import"]["data"]["items"][0]["path"] == "/workspace/inbox/run-1/a1/sales.csv"
    assert results["analyse"]["value"] == "'7,200'"
    assert results["draw"]["files"][0]["media_type"] == "image/png"
    (chart,) = results["export"]["data"]["items"]
    assert base64.b64decode(chart["content_base64"]).startswith(b"\x89PNG")
