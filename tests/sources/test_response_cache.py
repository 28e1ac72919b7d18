import datetime as dt
import gzip
import hashlib
import json
import os
import random

from msgspec.structs import replace

from eigenhouse.tasks.sources import clock
from eigenhouse.tasks.sources.http.cache import ResponseCache


def create_cache(settings, **http_overrides):
    return ResponseCache(replace(settings, http=replace(settings.http, **http_overrides)), "test")


def list_cache_files(settings):
    return sorted((settings.home / "responses" / "test").glob("*"))


def test_response_is_stored_compressed_with_metadata(settings, monkeypatch):
    monkeypatch.setattr(clock, "get_utc_now", lambda: dt.datetime(2024, 5, 1, 12))
    content = b"a line\n" * 1000
    create_cache(settings).store("http://a.test/page", content, {})
    [path] = list_cache_files(settings)
    metadata, body = gzip.decompress(path.read_bytes()).split(b"\n", 1)
    assert body == content
    assert path.stat().st_size < 400
    assert json.loads(metadata) == {
        "url": "http://a.test/page",
        "fetched_at": "2024-05-01T12:00:00",
        "sha256": hashlib.sha256(content).hexdigest(),
        "context": {},
    }


def test_prune_deletes_responses_older_than_keep_days(settings, monkeypatch):
    cache = create_cache(settings, keep_days=2)
    for day in range(1, 6):
        monkeypatch.setattr(clock, "get_utc_now", lambda day=day: dt.datetime(2024, 5, day))
        cache.store(str(day), b"rows", {})
    cache.prune()
    assert [response.url for response in cache] == ["3", "4", "5"]


def test_prune_deletes_oldest_responses_beyond_keep_mb(settings):
    cache = create_cache(settings, keep_mb=0.025)
    for seed in range(5):
        cache.store(str(seed), random.Random(seed).randbytes(10_000), {})
    cache.prune()
    assert [response.url for response in cache] == ["3", "4"]


def test_zero_keep_days_disables_cache(settings):
    create_cache(settings, keep_days=0).store("url", b"rows", {})
    assert list_cache_files(settings) == []


def test_corrupt_files_are_skipped_and_temporary_files_pruned(settings):
    cache = create_cache(settings)
    for name in "abc":
        cache.store(name, b"rows", {})
    truncated_path, modified_path, intact_path = list_cache_files(settings)
    truncated_path.write_bytes(truncated_path.read_bytes()[:30])
    modified_path.write_bytes(gzip.compress(gzip.decompress(modified_path.read_bytes()) + b"!"))
    temporary_path = intact_path.with_name(".0123abcd.tmp")
    temporary_path.write_bytes(intact_path.read_bytes())
    os.utime(temporary_path, (0, 0))
    assert [response.url for response in cache] == ["c"]
    cache.prune()
    assert not temporary_path.exists()


def test_unwritable_directory_logs_warning(settings, caplog):
    settings.home.mkdir()
    (settings.home / "responses").touch()
    create_cache(settings).store("url", b"rows", {})
    assert "Could not cache" in caplog.text
