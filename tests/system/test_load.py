"""Many threads, and work that is repeated."""

from concurrent.futures import ThreadPoolExecutor

from graphs import dense, model, normal
from logs import NEW_GRAPH
from sessions import STRICT, WRITES, assert_like_cpu, open_session, saved

DENSE, FEED = dense()
TWINS = model(
    """g (float[3,2,2] x, float[3,2,2] z) => (float[3] y, float[3,2,2] u) {
        a = Tanh(x)  [first] d = Det(a)  [spread] e = Det(z)  s = Sum(d, e)  r = Reshape(s, column)  t = Sub(z, r)
        u = Tanh(t)  y = Det(u) }""",
    column=[3, 1, 1],
)


def test_eight_threads_run_one_session():
    session = open_session(DENSE, STRICT)

    def run(seed):
        for repeat in range(5):
            feed = {"x": normal(4, 16, seed=8 * repeat + seed)}
            assert_like_cpu(session.run(None, feed), DENSE, feed)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(run, range(8)))


def test_eight_threads_make_sessions_for_different_chips():
    def make(chip):
        assert_like_cpu(open_session(DENSE, STRICT, soc_model=chip).run(None, FEED), DENSE, FEED)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(make, [30, 36, 42, 43, 57, 60, 69, 87]))


def test_identical_partitions_are_compiled_once(npu, shim, capfd, tmp_path):
    feed, on_cpu = {"x": normal(3, 2, 2), "z": normal(3, 2, 2, seed=1)}, {"cpu_nodes": "s;r;t"}
    assert_like_cpu(npu.session(TWINS, log_level=1, **on_cpu, **shim()).run(None, feed), TWINS, feed)
    assert [part["outputs"][0]["name"] for part in npu.report["partitions"]] == ["a", "u"]
    assert capfd.readouterr().err.count(NEW_GRAPH) == 1
    open_session(saved(TWINS, tmp_path / "m.onnx"), WRITES, **on_cpu)
    assert_like_cpu(open_session(tmp_path / "m_ctx.onnx").run(None, feed), TWINS, feed)


def test_sessions_with_different_sizes_of_on_chip_memory_live_side_by_side():
    sessions = [open_session(DENSE, STRICT, **options) for options in ({"vtcm_mb": 2}, {}, {"soc_model": "SM8350"})]
    for session in sessions * 2:
        assert_like_cpu(session.run(None, FEED), DENSE, FEED)
