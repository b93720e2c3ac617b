"""Finding files, downloading them, and the cache."""

import hashlib
import shutil
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest

from cortexrun import InputError
from cortexrun.files import download, find_files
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
