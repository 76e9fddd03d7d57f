"""TensorRT-RTX leaves timing caches empty, so these stand in for TensorRT's, by its documentation."""

import json
from types import SimpleNamespace

from trtq.shared.model.protocol import CACHE_IN
from trtq.shared.options import Options
from trtq.workers.runner.tensorrt.timing_cache import attach


class Cache(dict):
    def combine(self, other, _ignore_mismatch):
        self.update({**other, **self})  # Conflicting entries are skipped.
        return True


def test_the_users_entries_win_over_the_fleets_and_none_is_lost(tmp_path):
    (tmp_path / CACHE_IN).write_text('{"conv": "fleet", "gemm": "fleet"}')
    (brought := tmp_path / "mine").write_text('{"conv": "pinned", "norm": "mine"}')
    config = SimpleNamespace(
        create_timing_cache=lambda data: Cache(json.loads(data)), set_timing_cache=lambda *_: True
    )
    adapter = SimpleNamespace(errors=[], work=SimpleNamespace(folder=tmp_path, options=Options()))
    assert attach(adapter, config, [brought]) == {"conv": "pinned", "norm": "mine", "gemm": "fleet"}
