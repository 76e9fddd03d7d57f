import time

from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import text

from support import seeding
from support.seeding import BERT_OLD, Seeder


def scrape(site):
    families = text_string_to_metric_families(site.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_metrics_give_depth_wait_workers_outcomes_and_cache_hits(site, store):
    with Seeder(store) as seed:
        seed.run(BERT_OLD[:1], passed=False)  # Before the server started.
        # More than one batch, all ending at the same instant.
        seed.run(BERT_OLD[:1] * 300, at=time.time())
        seed.run(BERT_OLD[:2], at=time.time(), reused=True, passed=False)
    for name in ("a", "b"):
        store.fleet.register(seeding.offer(name), 1)
    seeding.start(store, worker="a")
    seeding.enqueue(store)
    found = scrape(site)
    assert found["trtq_queue_depth", "build"] == found["trtq_jobs_running", "build"] == 1
    assert found["trtq_queue_oldest_seconds",] > 0
    assert found["trtq_workers", "busy"] == found["trtq_workers", "idle"] == 1
    assert found["trtq_jobs_finished_total", "benchmark", "succeeded"] == 300
    assert found["trtq_jobs_finished_total", "benchmark", "failed"] == 2
    assert found["trtq_recent_jobs", "benchmark", "failed"] == 3
    assert found["trtq_cache_lookups_total", "engine", "hit"] == 2
    assert found["trtq_cache_lookups_total", "engine", "miss"] == 300
    assert found["trtq_queue_wait_seconds_bucket", "0.5"] == 302
    assert found["trtq_queue_wait_seconds_count",] == 604


def test_each_ending_counts_once_and_a_retry_does_not_lower_a_counter(site, store):
    def count(status):
        return scrape(site)["trtq_jobs_finished_total", "build", status]

    run_id = store.records.find(seeding.enqueue(store)).run_id
    store.queue.cancel(run_id)
    assert [count("cancelled"), count("cancelled")] == [1, 1]
    store.plans.retry(run_id, None, ("failed", "cancelled"))
    assert count("cancelled") == 1
    store.queue.cancel(run_id)
    assert count("cancelled") == 2
    with Seeder(store) as seed:
        seed.run(BERT_OLD[:1], at=time.time() + 60)  # From a worker whose clock is ahead.
        seed.save()
        assert count("succeeded") == 1
        seed.run(BERT_OLD[:1], at=time.time())
    assert count("succeeded") == 2


def test_health_and_pages_report_a_database_that_fails(site, store):
    assert site.get("/healthz").json == {"status": "ok"}
    with store.database.write() as session:
        session.connection().execute(text("ALTER TABLE runs RENAME TO gone"))
    assert site.get("/healthz").status_code == 503
    page = site.get("/runs")
    assert page.status_code == 503
    assert "A server does not answer" in page.text
