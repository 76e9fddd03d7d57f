"""explain with a real GPU's peaks."""

import pytest

from support.models import T
from support.verification_cases import Graph

pytestmark = pytest.mark.gpu


def test_planted_slowness_is_found_and_no_layer_beats_its_limit(client):
    g = Graph(0, x=[4096, 2048])

    def product(tensor):
        return g.MatMul(tensor, g.weight(2048, 2048, size=0.02))

    shares = g.Softmax(product("x"), name="wide")
    mixed = g.Transpose(
        g.Reshape(product(shares), g.ints(64, 64, 2048)), perm=[1, 0, 2], name="turn"
    )
    g.Identity(product(g.Reshape(mixed, g.ints(4096, 2048))), out="y")
    run = client.submit(g.model(y=(T.FLOAT, [4096, 2048])), precision="fp16", keep_fp32="wide")
    assert not any(each.exit_code for each in client.measure_peaks(client.explain(run.id)))
    found = client.explain(run.id)
    nodes = {finding.kind: finding.nodes for finding in found.findings}
    assert "wide" in nodes["fp32_island"] and "turn" in nodes["moving_data"]
    assert all(layer.limit_ms <= 1.05 * layer.ms for layer in found.layers if layer.limit_ms)
    assert found.floor_ms > found.ms / 4
