import os

import pytest
from sqlalchemy import update

from support.fleet_stores import add_run, new_job
from trtq.shared.model.suites import Baseline
from trtq.storage import blobs
from trtq.storage.baselines import Baselines
from trtq.storage.caches import CacheName
from trtq.storage.gc import collect
from trtq.storage.tables import ArtifactRow

DAY = 86400


@pytest.fixture
def aged(full_store, tmp_path):
    """Stores 100 bytes that were last used some days ago."""

    def put(days, cache=None):
        (path := tmp_path / "file").write_bytes(os.urandom(100))
        digest = full_store.artifacts.put(path)
        if cache:
            full_store.caches.merge(cache, path, None)
        row = update(ArtifactRow).where(ArtifactRow.sha256 == digest)
        with full_store.database.write() as session:
            session.exec(row.values(used_at=ArtifactRow.used_at - days * DAY))
        return digest

    return put


def gc(store, older_than=None, max_size=None, dry_run=False):
    return collect(store.database, store.artifacts.blobs, older_than, max_size, dry_run)


def present(store, digests):
    return [store.artifacts.blobs.size(digest) is not None for digest in digests]


def test_gc_takes_by_age_then_the_oldest_down_to_a_size(full_store, aged):
    digests = [aged(days) for days in (40, 20, 10, 5)]
    assert gc(full_store, older_than=30 * DAY).bytes == 100
    assert present(full_store, digests) == [False, True, True, True]
    assert gc(full_store, older_than=30 * DAY, max_size=150).kept_bytes == 100
    assert present(full_store, digests) == [False, False, False, True]


def test_dry_run_counts_what_a_real_one_takes_and_deletes_nothing(full_store, aged):
    digests = [aged(days) for days in (40, 20)]
    dry = gc(full_store, max_size=100, dry_run=True)
    assert present(full_store, digests) == [True, True]
    assert gc(full_store, max_size=100) == dry.model_copy(update={"dry_run": False})


def test_gc_spares_live_jobs_baselines_and_what_was_just_used(full_store, aged):
    live, baseline, ended, touched, fresh = digests = [aged(days) for days in (9, 9, 9, 9, 0)]
    runs = [add_run(full_store, new_job(files={"x": each})) for each in (live, baseline, ended)]
    for run_id in runs[1:]:
        full_store.queue.cancel(run_id)
    full_store.artifacts.touch([touched])
    for run_id in (runs[2], runs[1]):  # The second replaces the first, which is then not spared.
        baseline = Baseline(name="release", run_id=run_id, set_at=0, user="me")
        Baselines(full_store.database).set([baseline])
    assert gc(full_store, max_size=0).protected_files == 4
    assert present(full_store, digests) == [each != ended for each in digests]
    assert full_store.artifacts.fetch(fresh).stat().st_size == 100


def test_collected_cache_is_no_longer_offered(full_store, aged):
    aged(9, name := CacheName.of("timing", "old"))
    gc(full_store, older_than=DAY)
    assert full_store.caches.current(name) is None


def test_gc_removes_the_draft_of_a_killed_writer_but_not_a_live_one(store, monkeypatch):
    with store.artifacts.blobs.drafting() as draft:
        draft.touch()
        (abandoned := draft.with_name("dead.part")).touch()
        gc(store, max_size=0)
    assert abandoned.exists()
    monkeypatch.setattr(blobs, "DRAFT_SECONDS", -1)
    gc(store, max_size=0)
    assert not abandoned.exists()
