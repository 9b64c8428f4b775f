"""`sandq-worker image`, and native sandboxes of imported images."""

import bz2
import gzip
import hashlib
import io
import json
import lzma
import os
import platform
import stat
import tarfile

import pytest

from harness import Cli, wait_until
from harness.engines import images

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]


def entry(name, content=b"", **fields):
    info = tarfile.TarInfo(name)
    info.size = len(content)
    for field, value in fields.items():
        setattr(info, field, value)
    return info, content


def folder(name):
    return entry(name, type=tarfile.DIRTYPE, mode=0o755)


def symlink(name, target):
    return entry(name, type=tarfile.SYMTYPE, linkname=str(target))


def hard_link(name, target):
    return entry(name, type=tarfile.LNKTYPE, linkname=str(target))


def tar(*entries):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for info, content in entries:
            archive.addfile(info, io.BytesIO(content))
    return data.getvalue()


def tar_of(files):
    return tar(*(entry(name, content) for name, content in files.items()))


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def config_of(layers, architecture=ARCHITECTURE):
    config = {
        "os": "linux",
        "architecture": architecture,
        "config": {"Env": ["FROM_IMAGE=yes", "PATH=/opt/bin:/usr/bin:/bin"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{sha256(layer)}" for layer in layers]},
    }
    return json.dumps(config).encode()


def docker_files(layers, **options):
    config = config_of(layers, **options)
    files = {f"{index}/layer.tar": layer for index, layer in enumerate(layers)}
    manifest = [{"Config": f"{sha256(config)}.json", "Layers": list(files)}]
    return {**files, f"{sha256(config)}.json": config, "manifest.json": json.dumps(manifest).encode()}


def oci_files(layers):
    """An index whose first image is for another machine."""
    files = {"oci-layout": b'{"imageLayoutVersion":"1.0.0"}'}

    def blob(data, **more):
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        files[f"blobs/sha256/{sha256(data)}"] = data
        return {"digest": f"sha256:{sha256(data)}", "size": len(data), **more}

    def image(parts, architecture):
        packed = [blob(gzip.compress(part, mtime=0)) for part in parts]
        manifest = {"config": blob(config_of(parts, architecture)), "layers": packed}
        return blob(manifest, platform={"os": "linux", "architecture": architecture})

    index = blob({"manifests": [image([tar(entry("foreign"))], "s390x"), image(layers, ARCHITECTURE)]})
    return {**files, "index.json": json.dumps({"manifests": [index]}).encode()}


class Store:
    def __init__(self, account, *flags):
        self.cli, self.flags = Cli(account), flags or ("--state-dir", account.folder / "state")
        self.trees = account.folder / "state/images/trees"

    def command(self, *words, stdin=b""):
        return self.cli("image", *words, *self.flags, program="sandq-worker", stdin=stdin)

    def add(self, name, source):
        piped = isinstance(source, bytes)
        done = self.command("import", name, "-" if piped else source, stdin=source if piped else b"")
        assert done.returncode == 0, done.stderr

    def refusal(self, data):
        done = self.command("import", "bad", "-", stdin=data)
        assert done.returncode == 1
        assert not list(self.trees.iterdir())
        return done.stderr

    def names(self):
        return [line.split()[0] for line in self.command("list").stdout.splitlines()[1:]]

    @property
    def root(self):
        (tree,) = self.trees.iterdir()
        return tree / "root"

    def files(self):
        paths = [path for path in self.root.rglob("*") if path.is_file() and path.parent.name != "etc"]
        return {str(path.relative_to(self.root)): path.read_text() for path in paths}


@pytest.fixture
def store(make_cli):
    return Store(make_cli().account)


@pytest.fixture(params=["root", "rootless"])
def worker(request, local):
    worker = local(rootless=request.param == "rootless")
    worker.store = Store(worker.account)
    return worker


@pytest.fixture(scope="module")
def tiny():
    return images.archive("tiny").read_bytes()


def test_every_compression_imports(store):
    for compress in (bytes, gzip.compress, bz2.compress, lzma.compress):
        store.add("a", compress(tar(entry("./naïve e\u0301", compress.__module__.encode()))))
        assert store.files() == {"naïve e\u0301": compress.__module__}


@pytest.mark.parametrize("kind", ["docker", "oci", "oci folder"])
def test_layers_apply_in_order_with_their_whiteouts(store, tmp_path, kind):
    old = ["kept", "changed", "gone", "tree/deep/file", "opaque/old", "opaque/sub/old", "becomes a folder"]
    layers = [
        tar(*(entry(name, b"1") for name in old), entry("becomes a file/x"), symlink("alias", "opaque")),
        tar(
            entry("changed", b"2"),
            entry(".wh.gone"),
            entry(".wh.tree"),
            entry("opaque/sub/before the marker", b"2"),
            entry("opaque/.wh..wh..opq"),
            folder("becomes a folder"),
            entry("becomes a folder/x", b"2"),
            entry("becomes a file", b"2"),
            hard_link("twin", "kept"),
        ),
        tar(folder("alias"), entry("alias/.wh..wh..opq")),
    ]
    files = docker_files(layers) if kind == "docker" else oci_files(layers)
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    store.add("a", tmp_path if kind == "oci folder" else tar_of(files))

    new = ["changed", "opaque/sub/before the marker", "becomes a folder/x", "becomes a file"]
    assert store.files() == {"kept": "1", "twin": "1", **dict.fromkeys(new, "2")}
    assert (store.root / "twin").samefile(store.root / "kept")


@pytest.mark.parametrize("files_of", [docker_files, oci_files])
def test_a_layer_with_no_bytes_is_an_empty_layer(store, files_of):
    store.add("a", tar_of(files_of([b"", tar(entry("a", b"1")), b"", tar(), tar(entry("b", b"2")), b""])))
    assert store.files() == {"a": "1", "b": "2"}


def test_no_entry_reaches_outside_the_image(store, tmp_path):
    victim = tmp_path / "victim"
    victim.write_text("safe")
    climb = "../" * 20 + str(tmp_path)
    inside = str(victim).lstrip("/")
    lower = tar(
        entry(str(victim), b"absolute"),
        symlink("out", tmp_path),
        symlink("up", climb),
        symlink("last", victim),
        symlink("etc/passwd", victim),
    )
    upper = tar(
        entry("out/.wh.victim"), entry("up/.wh..wh..opq"), entry("out/a"), entry("up/b"), entry("last")
    )
    store.add("a", tar_of(docker_files([lower, upper, tar(hard_link("twin", "out/victim"))])))
    assert (store.root / "twin").samefile(store.root / inside)
    assert {path.name for path in (store.root / inside).parent.iterdir()} == {"victim", "a", "b"}
    assert (list(tmp_path.iterdir()), victim.read_text(), victim.stat().st_nlink) == ([victim], "safe", 1)


def test_devices_and_setuid_bits_are_left_out(store):
    device = entry("null", type=tarfile.CHRTYPE, devmajor=1, devminor=3)
    store.add("a", tar(device, entry("pipe", type=tarfile.FIFOTYPE), entry("su", mode=0o6777, mtime=5)))
    assert sorted(os.listdir(store.root)) == ["etc", "su"]
    status = (store.root / "su").stat()
    assert (stat.S_IMODE(status.st_mode), status.st_mtime) == (0o755, 5)


def test_a_bad_source_is_refused_with_the_cause_and_leaves_nothing(store):
    layer = tar(entry("file", b"x" * 2000))
    swapped = {**docker_files([layer]), "0/layer.tar": tar(entry("other"))}
    oci = oci_files([layer])
    oci[f"blobs/sha256/{sha256(gzip.compress(layer, mtime=0))}"] = gzip.compress(layer, mtime=1)
    causes = {
        b"plain text" * 100: "cannot unpack it as a tar",
        layer[:1000]: "cannot unpack it as a tar",
        tar(): "holds no file",
        b"": "holds no file",
        gzip.compress(layer)[:20]: "cannot unpack it as a tar",
        tar_of({**docker_files([layer]), "0/layer.tar": b""}): "does not match its digest",
        tar(entry("a/../../b")): "could lead out",
        tar(hard_link("a", "../../etc/passwd")): "could lead out",
        tar(hard_link("a", "/etc/passwd")): "cannot link it",
        tar(entry("a/" * 200 + "b")): "folders deep",
        entry("huge", size=100 << 30)[0].tobuf(): "at most 64 GiB",
        tar_of(swapped): "layer 1 of 1: it does not match its digest",
        tar_of(oci): "does not match its digest",
        tar_of(docker_files([layer], architecture="s390x")): "it is for linux/s390x",
        tar_of(docker_files([layer, tar(entry("a/.wh..."), entry(".wh..."))])): "whiteout of no file",
    }
    for data, cause in causes.items():
        assert cause in store.refusal(data)


def test_names_are_checked_listed_and_removed(store):
    for name in ("host", "../up", "a b", "n" * 201):
        assert store.command("import", name, "-", stdin=tar(entry("a"))).returncode == 1
    for name in ("b", "example.com/a/b:1"):
        store.add(name, tar(entry("a")))
    assert store.names() == ["host", "b", "example.com/a/b:1"]
    assert store.command("remove", "b").returncode == 0
    assert (store.names(), store.files()) == (["host", "example.com/a/b:1"], {"a": ""})
    assert "no such image" in store.command("remove", "b").stderr


def test_a_running_worker_gets_a_new_image_that_has_only_one_file(worker, tiny):
    job = {"argv": ["/hello"], "sandbox": {"image": "tiny", "workdir": "/usr/src/app"}}
    error = worker.run(job)["error"]
    assert error["code"] == "image_unavailable" and "tiny" in error["message"]
    worker.store.add("tiny", tiny)
    assert worker.run(job)["stdout"].strip() == "hello"


def test_a_format_of_another_release_is_refused(worker, tiny):
    worker.store.add("tiny", tiny)
    (worker.store.root.parent / "image.json").write_text('{"format": 2}')
    assert "format 2" in worker.run({"argv": ["/hello"], "sandbox": {"image": "tiny"}})["error"]["message"]


def test_a_replaced_image_stays_for_the_sandboxes_that_use_it(worker, tiny):
    worker.store.add("a", tiny)
    job = {"argv": ["/hello"], "sandbox": {"image": "a"}}
    assert worker.run({"op": "session.create", "session": "s", "sandbox": {"image": "a"}})["status"] == "ok"
    worker.store.add("a", tar(entry("other")))
    assert worker.run(job)["exit_code"] == 127
    assert worker.run({**job, "session": "s"})["status"] == "ok"

    worker.run({"op": "session.destroy", "session": "s"})
    worker.store.add("a", tar(entry("third")))
    assert worker.store.files() == {"third": ""}


def test_links_in_an_image_do_not_move_the_sandboxs_own_mounts(worker, tiny):
    links = tar(*(symlink(name, "/nowhere") for name in ("proc", "dev", "tmp", "home", "run", "sys")))
    worker.store.add("a", tar_of(docker_files([tiny, links])))
    assert worker.run({"argv": ["/hello"], "sandbox": {"image": "a"}})["status"] == "ok"


@pytest.mark.long
def test_an_image_has_its_variables_a_user_and_a_private_writable_root(worker):
    script = entry("opt/bin/greet", b'#!/bin/sh\necho "$FROM_IMAGE $(id -un)"', mode=0o700)
    worker.store.add("a", tar_of(docker_files([images.archive("small").read_bytes(), tar(script)])))
    change = "printf '\\necho more' >>/opt/bin/greet && touch /usr/a /etc/a && rm -r /usr/share && greet"
    changed = worker.run({"command": change, "sandbox": {"image": "a", "read_only_rootfs": False}})
    assert changed["stdout"] == "yes sandbox\nmore\n", changed
    fresh = worker.run({"command": "greet; ls -d /usr/share; touch /usr/a", "sandbox": {"image": "a"}})
    assert fresh["stdout"] == "yes sandbox\n/usr/share\n" and "Read-only" in fresh["stderr"]


def test_import_and_worker_agree_on_the_place_without_any_setting(make_cli, tiny):
    cli = make_cli(rootless=True)
    assert cli("image", "import", "tiny", "-", program="sandq-worker", stdin=tiny).returncode == 0
    done = cli("--stdio", "--image", "tiny", program="sandq-worker", stdin='{"argv": ["/hello"]}')
    assert done.results[0]["stdout"].strip() == "hello"


def test_a_cluster_places_jobs_where_the_image_has_been_imported(make_cluster, make_cli, tmp_path, tiny):
    cluster = make_cluster(workers=1)
    holder = cluster.add_worker(image_dir=tmp_path)
    Store(make_cli().account, "--image-dir", tmp_path).add("tiny", tiny)

    def outcomes():
        results = cluster.run_all([{"argv": ["/hello"], "sandbox": {"image": "tiny"}}] * 16)
        return {(result["status"], result["worker"]) for result in results}

    wait_until(lambda: outcomes() == {("ok", holder.name)}, "a heartbeat to tell of the image")


@pytest.mark.core
def test_what_a_real_engine_saves_imports(engine, local, tmp_path):
    engine.save(engine.need("tiny"), tmp_path / "saved.tar")
    worker = local()
    Store(worker.account).add("saved", tmp_path / "saved.tar")
    assert worker.run({"argv": ["/hello"], "sandbox": {"image": "saved"}})["stdout"].strip() == "hello"
