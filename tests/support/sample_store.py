"""One store that holds every case the dashboard's browser tests need.

Its engine and its wrong FP16 run are real. The runs on a GPU are seeded, and the suite's nights are
then judged by the real step.
"""

import time
from types import SimpleNamespace

from sqlalchemy import update

from support import seeding
from support.seeding import BERT_NEW, BERT_OLD, NEW, Seeder
from trtq.service.decisions.driver import advance
from trtq.service.decisions.suite.cells import PlannedCell
from trtq.service.decisions.suite.plan import SuitePlan
from trtq.service.decisions.sweep.goals import Goal
from trtq.service.decisions.sweep.result import Sweep, Trial
from trtq.shared.model.decisions import BESIDE
from trtq.shared.stats.headline import level_of
from trtq.storage.plans import Decided
from trtq.storage.tables import ArtifactRow, JobRow

BERT_LAYERS = tuple(
    f"/bert/encoder/layer.{block}/{part}/MatMul"
    for block in range(3)
    for part in ("attention/self/query", "attention/output/dense", "output/dense")
)
TURNED = "gpj\u202e.onnx"
L4 = "NVIDIA L4"
DAY = 86400


def run_for_real(client, cases):
    built = client.build(cases / "linear.onnx", optimization_level=1)
    too_strict = {"precision": "fp16", "rtol": 0, "atol": 0}
    wrong = client.submit(
        cases / "convnet.onnx", runtime="onnxruntime", dim="batch=1", **too_strict
    )
    return {"built": built.id, "engine": built.engine.id, "wrong": wrong.id}


def fill(client, **real):
    store, ids = client.context.store, SimpleNamespace(**real)
    with Seeder(store) as seed:
        for number in range(210):
            seed.run((), label=f"load test {number:03}", at=time.time() - 60 * DAY)
        for number in range(12):
            at = time.time() - (20 - number) * DAY
            ids.last_good = seed.run(BERT_OLD[number:][:3], model="decays.onnx", at=at)
        ids.decayed = seed.run([None], model="decays.onnx", passed=False, commit="c0ffee1")
        ids.stalling = [seed.run([ms] * 3, model="stalls.onnx", stalls=4) for ms in (0.3, 0.41)]
        ids.bert = seed.run(layer=BERT_LAYERS, commit="3f9a12c", tags={"branch": "main"})
        ids.uneven = seed.run([0.0850, 0.0859, 0.0902], model="uneven.onnx")
        ids.old_and_new = seed.run([1.0] * 3, model="model.onnx", cell="baseline")
        seed.cell(ids.old_and_new, [2.0] * 3, model="model.onnx", cell="candidate", weights="b")
        for gpu, ms, streams in ((seeding.H200, 0.4, 1), (L4, 0.9, 1), (seeding.H200, 1.3, 4)):
            seed.run([ms], model="resnet50-v1.5-imagenet.onnx", gpu=gpu, streams=streams)
        ids.variants = seed.run(BERT_OLD[:5], model="minilm.onnx", cell="rtx 1.4")
        seed.cell(ids.variants, BERT_NEW, model="minilm.onnx", cell="rtx 1.5", toolchain=NEW)
        ids.release = seed.run(BERT_NEW, model="minilm.onnx", toolchain=NEW)
        ids.turned = seed.run(model=TURNED, layer=TURNED, tensor=TURNED, cell=TURNED)
    with store.database.write() as session:
        session.add(
            ArtifactRow(sha256="a", size=1, used_at=0)
        )  # The seeded model, as if gc had left it.
    client.set_baseline("release", ids.release)
    ids.slower = client.compare("release", f"{ids.variants}:rtx 1.4").id
    ids.sweep = _sweep(store, ids.engine)
    ids.nights = [_night(client, number, wrong=number == 12) for number in range(13)]
    client.set_name("prod", ids.built)
    _fleet(store, ids)
    return ids


def _sweep(store, engine_id):
    with Seeder(store) as seed:
        run_id = seed.run((), model="linear.onnx", kind="sweep")
        own = {"model": "linear.onnx", "cell": "batch 1 / fp16", "engine_id": engine_id}
        seed.cell(run_id, [0.2, 0.31, 0.32, 0.33], **own)
    ms = level_of([0.31, 0.32, 0.33])
    figures = {"latency_ms": ms, "throughput": 1000 / ms, "on_frontier": True}
    figures |= {"latencies_ms": {"p99": 0.35}, "memory_bytes": 90 << 20, "joules_per_sample": 0.04}
    jittery = figures | {"throughput": 9000, "latency_ms": 0.44, "latencies_ms": {"p99": 0.9}}
    trials = [
        Trial(name="batch 1 / fp16", options={"precision": "fp16"}, engine_id=engine_id, **figures),
        Trial(name="batch 1 / int8", options={"precision": "int8"}, dropped="its build failed."),
        Trial(name="batch 4 / fp16", options={"precision": "fp16"}, over=["p99"], **jittery),
    ]
    about = {"model": "linear.onnx", "winner": trials[0].name, "reason": "It is the only one left."}
    about["goal"] = Goal(max_latency_ms={"p99": 0.5}, minimize="energy")
    seeding.decide(store, run_id, Decided(Sweep(id=run_id, trials=trials, **about)))
    return run_id


def _night(client, number, wrong):
    store, at = client.context.store, time.time() - (12.3 - number) * DAY
    skipped = {"fp16 / L4": "no live worker has an L4."}
    cells = [
        PlannedCell(name=name, threshold=0.02, ignore_outputs=True, skipped=skipped.get(name))
        for name in ("fp16 / H200", "fp32 / H200", "fp16 / L4")
    ]
    with Seeder(store) as seed:
        run_id = seed.run((), label="nightly", kind="suite", at=at, commit=f"{0xA000 + number:x}")
        right = BERT_OLD[number:][:5]
        own = {"model": "nightly.onnx", "at": at}
        seed.cell(run_id, [None] if wrong else right, cell=cells[0].name, passed=not wrong, **own)
        seed.cell(run_id, [2 * ms for ms in right], cell=cells[1].name, precision="fp32", **own)
        if wrong:
            again = {"cell": cells[1].name + BESIDE, "precision": "fp32"}
            seed.cell(run_id, [2 * ms for ms in right], **again, **own)
    seeding.open_plan(store, run_id, SuitePlan(cells=cells, suite="nightly").to_json())
    advance(client.context, run_id)
    return run_id


def _fleet(store, ids):
    """Give the store a long lease, since nothing renews these."""
    for number in range(55):
        store.fleet.register(offer := seeding.offer(f"slurm-{number:02}"), 1)
        store.fleet.heartbeat(offer, 1, "offline")
    store.fleet.register(seeding.offer(), 1)
    store.fleet.register(sick := seeding.offer("rack2-gpu0"), 1)
    store.fleet.heartbeat(sick, 1, "unhealthy", "its disk is full.")
    ids.silent = seeding.start(store, "orphan.onnx", worker="killed").job_id
    with store.database.write() as session:
        session.exec(update(JobRow).where(JobRow.id == ids.silent).values(lease_expires=1))
    ids.building = seeding.start(store, "halfway.onnx", worker="rack3-gpu0").job_id
    ids.stranded = seeding.enqueue(store, "picky.onnx", gpu="B200")
