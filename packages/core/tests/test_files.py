"""Finding files, downloading them, and the cache."""

import hashlib
import os
import shutil
import subprocess
import sys
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest

from cortexrun import InputError, Result
from cortexrun.files import download, file_corpus, find_files
from cortexrun.support import cache


def test_every_file_is_found_once_and_clutter_is_not(tmp_path):
    wanted = ["a.WAV", "sub dir/é.wav"]
    for name in [*wanted, "README", "._a.wav", "__MACOSX/b.wav", ".git/c.wav"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "sub dir" / "loop").symlink_to(tmp_path)
    assert find_files(tmp_path, {".wav"}, "sounds") == [tmp_path / name for name in wanted]
    with pytest.raises(InputError, match="holds no images"):
        find_files(tmp_path, {".png"}, "images")


def touched(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return [root / name for name in names]


def test_a_file_that_links_reach_twice_counts_once_under_its_own_name(tmp_path):
    wanted = touched(tmp_path, "m/deep/a.wav", "n.wav")
    (tmp_path / "a folder link").symlink_to(tmp_path / "m" / "deep")
    (tmp_path / "b.wav").symlink_to(wanted[1])
    (tmp_path / "z.wav").symlink_to(wanted[0])
    assert find_files(tmp_path, {".wav"}, "sounds") == wanted
    (tmp_path / "hard.wav").hardlink_to(wanted[1])
    assert len(find_files(tmp_path, {".wav"}, "sounds")) == 2


@pytest.mark.parametrize("name", ["day 2", "b.wav"])
def test_a_link_that_leads_nowhere_is_named(tmp_path, name):
    touched(tmp_path, "a.wav")
    (tmp_path / name).symlink_to(tmp_path / "absent disk")
    with pytest.raises(InputError, match=name):
        find_files(tmp_path, {".wav"}, "sounds")


def test_our_results_and_cache_are_never_stimuli(tmp_path, monkeypatch):
    monkeypatch.setenv("CORTEXRUN_CACHE", str(tmp_path / "cache"))
    wanted = touched(tmp_path, "a.npy", "theirs/fields.npy")
    (tmp_path / "theirs" / "result.json").write_text('{"format": 1, "versions": {}}')
    touched(tmp_path, "cache/downloads/set/a.npy", "runs/.unfinished-1/new/fields.npy")
    touched(tmp_path, "sweep/request.json", "sweep/models/1/fields.npy")
    touched(tmp_path, "killed/fields.npy", "killed/model.safetensors")
    made = Result(title="Maps", arrays={"maps": np.eye(3)}, versions={"cortexrun": "0.2.0"})
    made.save(tmp_path / "runs" / "maps")
    assert find_files(tmp_path, {".npy"}, "arrays") == wanted
    with pytest.raises(InputError, match="not stimuli"):
        find_files(tmp_path / "runs" / "maps", {".npy"}, "arrays")
    for asked_for in ("runs/maps/maps.npy", "cache/downloads/set"):
        assert len(find_files(tmp_path / asked_for, {".npy"}, "arrays")) == 1


@pytest.mark.parametrize("given", [".", "b.M4A"])
def test_stimuli_that_cannot_be_read_are_refused_by_name(tmp_path, given):
    touched(tmp_path, "a.wav", "b.M4A")
    with pytest.raises(InputError, match=r"b\.M4A\. Save it as WAV"):
        find_files(tmp_path / given, {".wav"}, "sounds", {".m4a": "Save it as WAV."})


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CORTEXRUN_CACHE", "~/cache")
    wanted = touched(tmp_path, "a.wav")
    assert find_files(Path("~"), {".wav"}, "sounds") == wanted
    assert file_corpus("mine", [Path("~/a.wav")]).files == tuple(wanted)
    assert cache.cache_folder() == tmp_path / "cache"


@pytest.fixture
def archive(tmp_path, serve):
    (tmp_path / "set").mkdir()
    (tmp_path / "set" / "a.txt").write_text("a")
    shutil.make_archive(tmp_path / "set", "zip", tmp_path / "set")
    checksum = hashlib.sha256((tmp_path / "set.zip").read_bytes()).hexdigest()
    return f"{serve(tmp_path)}/set.zip", f"sha256:{checksum}"


def test_a_set_is_downloaded_once(archive, tmp_path):
    first = download(*archive, "set", unpack=True)
    (tmp_path / "set.zip").unlink()
    assert download(*archive, "set", unpack=True) == first
    assert (first / "a.txt").read_text() == "a"


def test_a_damaged_download_is_refused_and_not_kept(archive, tmp_path):
    whole = (tmp_path / "set.zip").read_bytes()
    (tmp_path / "set.zip").write_bytes(whole[:50])
    with pytest.raises(InputError, match="Could not download"):
        download(*archive, "set")
    (tmp_path / "set.zip").write_bytes(whole)
    assert download(*archive, "set").read_bytes() == whole


def counted(calls):
    def compute():
        calls.append(1)
        return {"x": np.arange(1000.0).reshape(20, 50).T}, {"shape": (2, 3)}

    return compute


@pytest.mark.parametrize(
    "damage",
    [
        lambda x: x[:100],
        lambda x: x[:-9] + b"\1" * 9,
        lambda x: b"",
        lambda x: x.replace(b"[50,20]", b"[20,50]"),
        lambda x: x.replace(b"F64", b"I64"),
    ],
)
def test_a_damaged_entry_is_computed_again(private_cache, damage):
    calls = []
    for _ in range(2):
        cache.cached("key", counted(calls))
    assert len(calls) == 1
    (entry,) = private_cache.rglob("*.safetensors")
    entry.write_bytes(damage(entry.read_bytes()))
    np.testing.assert_equal(cache.cached("key", counted(calls))[0], counted([])()[0])
    assert len(calls) == 2


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("CORTEXRUN_CACHE", str(tmp_path / "file" / "cache"))
    assert cache.cached("key", counted([]))[1] == {"shape": [2, 3]}


def test_what_is_quicker_to_make_than_to_write_is_not_kept(private_cache):
    blank = np.broadcast_to(np.float32(0), (2**14, 2**14))
    assert cache.cached("key", lambda: ({"x": blank}, None))[0]["x"].shape == blank.shape
    assert not list(private_cache.rglob("*.safetensors"))


def test_the_cache_keeps_to_its_limit(private_cache, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT_BYTES", 20_000)
    for key in range(5):
        cache.cached(key, counted([]))
    assert len(list(private_cache.rglob("*.safetensors"))) == 2


@pytest.mark.parametrize("cut", [lambda x: x[:50], lambda x: b"<html>Please log in</html>"])
def test_a_damaged_archive_with_no_checksum_is_not_kept(archive, tmp_path, cut):
    whole = (tmp_path / "set.zip").read_bytes()
    (tmp_path / "set.zip").write_bytes(cut(whole))
    with pytest.raises(InputError, match=r"damaged.*Try again"):
        download(archive[0], None, "set", unpack=True)
    (tmp_path / "set.zip").write_bytes(whole)
    assert (download(archive[0], None, "set", unpack=True) / "a.txt").read_text() == "a"


@pytest.mark.parametrize("fault", ["dropped", "busy"])
def test_a_download_that_fails_twice_is_tried_again(archive, tmp_path, monkeypatch, fault):
    answer, faults = SimpleHTTPRequestHandler.do_GET, [fault] * 2

    def flaky(handler):
        if not faults:
            answer(handler)
        elif faults.pop() == "busy":
            handler.send_error(503)
        else:
            with handler.send_head() as source:
                handler.wfile.write(source.read(50))

    monkeypatch.setattr(SimpleHTTPRequestHandler, "do_GET", flaky)
    assert download(archive[0], None, "set").read_bytes() == (tmp_path / "set.zip").read_bytes()
    assert not faults


def test_a_download_shows_its_progress_in_a_terminal(archive):
    script = f"from cortexrun.files import download; download(*{archive!r}, 'set')"
    terminal = os.environ | {"FORCE_COLOR": "1", "TERM": "xterm", "PYTHONUTF8": "1"}
    shown = subprocess.run([sys.executable, "-c", script], env=terminal, capture_output=True)
    assert "Downloading set.zip" in shown.stderr.decode()


def test_a_connection_that_drops_leaves_no_file(archive, private_cache, monkeypatch):
    def drop(_, source, connection):
        connection.write(source.read(50))

    monkeypatch.setattr(SimpleHTTPRequestHandler, "copyfile", drop)
    with pytest.raises(InputError, match="Try again"):
        download(archive[0], None, "set")
    assert not [x for x in private_cache.rglob("*") if x.is_file() and x.stat().st_size]


@pytest.mark.parametrize("purge", [Path.unlink, lambda path: path.write_text("")])
def test_a_set_that_lost_files_is_unpacked_again(archive, tmp_path, purge):
    purge(download(*archive, "set", unpack=True) / "a.txt")
    (tmp_path / "set.zip").unlink()
    assert (download(*archive, "set", unpack=True) / "a.txt").read_text() == "a"


def test_a_download_with_nowhere_to_go_names_the_setting(archive, tmp_path, monkeypatch):
    monkeypatch.setenv("CORTEXRUN_CACHE", str(tmp_path / "set.zip"))
    with pytest.raises(InputError, match="CORTEXRUN_CACHE"):
        download(*archive, "set")
