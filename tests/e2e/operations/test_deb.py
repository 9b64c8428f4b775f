"""The Debian package of this build."""

import shutil
from functools import partial

import pytest

from harness import TIMEOUT
from harness.daemons.metrics import promtool
from harness.engines import images
from harness.paths import BUILD
from harness.system.process import run_to_success

pytestmark = pytest.mark.long

UNITS = ["sandq-dispatcher.service", "sandq-worker.service"]

# A process in a chroot may make no user namespace, so it becomes the root of a mount namespace of its own.
ENTER = """
mount --rbind "$0" "$0" && cd "$0"
for part in proc sys dev; do mount --rbind /$part $part; done
mount --move . / && exec chroot . env -i PATH=/usr/sbin:/usr/bin HOME=/root "$@"
"""

run = partial(run_to_success, timeout=20 * TIMEOUT)


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deb")
    run("cpack", "-B", folder, "-D", "CPACK_DEBIAN_COMPRESSION_TYPE=zstd", cwd=BUILD)
    (made,) = folder.glob("sandq_*.deb")
    return made


@pytest.fixture(scope="module")
def unpacked(deb):
    run("dpkg-deb", "--extract", deb, deb.parent / "root")
    return deb.parent / "root"


def test_it_names_its_libraries_and_holds_only_usr(deb, unpacked):
    depends = run("dpkg-deb", "--field", deb, "Depends").stdout
    assert all(name in depends for name in ("librdkafka", "libhiredis", "libseccomp", "python3"))
    assert [entry.name for entry in unpacked.iterdir()] == ["usr"]
    assert (unpacked / "usr/include/sandq/sandq.h").exists()


def test_systemd_accepts_the_units(unpacked, tmp_path):
    shutil.copytree(unpacked / "usr", tmp_path / "usr", symlinks=True)
    shutil.copytree("/usr/lib/systemd/system", tmp_path / "usr/lib/systemd/system", True, dirs_exist_ok=True)
    assert not run("systemd-analyze", "verify", "--man=no", f"--root={tmp_path}", *UNITS).stderr
    assert "\nDelegate=yes\n" in (unpacked / "usr/lib/systemd/system" / UNITS[1]).read_text()


@pytest.mark.parametrize("page", ["man1/sandq.1", "man8/sandq-dispatcher.8", "man8/sandq-worker.8"])
def test_a_manual_page_renders_with_the_settings(unpacked, page):
    source = run("zcat", unpacked / f"usr/share/man/{page}.gz").stdout
    rendered = run("groff", "-man", "-Tascii", "-ww", input=source)
    assert "--namespace NAME" in rendered.stdout and not rendered.stderr


@pytest.mark.parametrize("program", ["sandq-dispatcher", "sandq-worker"])
def test_its_configuration_file_is_good(unpacked, program):
    conf = unpacked / "usr/share/sandq/sandq.conf"
    assert "\nkafka = " in run(unpacked / "usr/bin" / program, "--config", conf, "--print-config").stdout


def test_it_has_the_alert_rules(unpacked):
    promtool("check", "rules", unpacked / "usr/share/sandq/sandq.rules.yml")


@pytest.mark.slow
def test_installed_in_a_fresh_debian_it_runs_a_job(deb, make_cli, tmp_path):
    account, root = make_cli().account, tmp_path / "root"
    root.mkdir()
    run("tar", "--extract", "--file", images.archive("base"), "--directory", root)
    shutil.copy(deb, root / "tmp/sandq.deb")
    for file in ("/etc/resolv.conf", "/etc/hosts"):
        shutil.copy(file, root / "etc")

    def inside(*words):
        return run(*account.cgroup.launcher(), "unshare", "--mount", "sh", "-ec", ENTER, root, *words).stdout

    inside("apt-get", "update")
    inside(
        "DEBIAN_FRONTEND=noninteractive",
        "apt-get",
        "install",
        "-y",
        "--no-install-recommends",
        "/tmp/sandq.deb",
    )
    assert inside("sandq", "--local", "run", "-c", "print(1)") == "1\n"
    assert inside("stat", "--format=%a %G", "/etc/sandq/sandq.conf") == "640 sandq\n"
    inside("dpkg", "--purge", "sandq")
    assert not (root / "etc/sandq").exists()
