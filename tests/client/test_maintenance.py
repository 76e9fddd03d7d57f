from pathlib import Path

import pytest

from trtq.client import BadInput, TrtqError


def test_gc_takes_an_old_engine_but_not_a_baselines(client, cases, monkeypatch):
    monkeypatch.setattr("trtq.storage.gc.GRACE_SECONDS", 0)
    kept = client.submit(cases / "convnet.onnx", runtime="onnxruntime", warmup_ms=0, iterations=5)
    client.set_baseline("release", kept.id)
    old = client.build(cases / "linear.onnx")
    planned = client.gc(max_size=0, dry_run=True)
    client.download(old.id, "still-there.plan")
    assert client.gc(max_size=0).bytes == planned.bytes > old.engine.bytes
    with pytest.raises(TrtqError, match="no longer in the artifact store"):
        client.download(old.id, "gone.plan")
    client.download(kept.id, "outputs", part="outputs")
    assert client.show(old.id).status == "succeeded"
    assert not client.build(cases / "linear.onnx").engine.reused


def test_caches_are_listed_exported_imported_and_cleared(client, trtq, cases):
    client.submit(cases / "linear.onnx", runtime="onnxruntime", warmup_ms=0, iterations=5)
    cache, _ = trtq.json("cache", "list")
    trtq("cache", "export", cache["key"][:6], "-o", "saved")
    assert Path("saved").stat().st_size == cache["bytes"]
    assert client.import_cache("saved", key=cache["key"]).sha256 == cache["sha256"]
    assert sorted(each.kind for each in client.caches()) == ["reference", "reference", "set-aside"]
    with pytest.raises(BadInput, match="a timing cache is for one TensorRT 10 or 11"):
        client.import_cache("saved")
    assert len(client.clear_caches()) == 3 and client.caches() == []
