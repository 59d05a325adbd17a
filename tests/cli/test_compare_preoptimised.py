import numpy as np
from graphs import model, normal

from hexglass.model.loading import Model
from hexglass.running.preoptimised import preoptimised
from hexglass.running.taps import cpu_values


def test_every_node_gets_a_name_of_its_own():
    with preoptimised(
        Model(model("g (float[4] x) => (float[4] y) { a = Sin(x) [a] b = Cos(a) y = Tanh(b) }"))
    ) as ready:
        assert [node.name for node in ready.proto.graph.node] == ["a_", "a", "y"]


def test_inner_values_come_in_batches_within_the_bound():
    x = normal(4)
    with preoptimised(Model(model("g (float[4] x) => (float[4] y) { a = Sin(x) b = Cos(a) y = Tanh(b) }"))) as ready:
        batches = list(cpu_values(ready, ["a", "b", "y"], {"x": x}, max_bytes=32))
    assert [list(batch) for batch in batches] == [["a", "b"], ["y"]]
    np.testing.assert_allclose(batches[0]["b"], np.cos(np.sin(x)), rtol=1e-5)
