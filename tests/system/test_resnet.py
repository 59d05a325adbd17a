from graphs import normal

from bench.measure import HEXGLASS, INCUMBENT, measure
from bench.resnet import resnet18
from hexglass.model.loading import Model
from hexglass.model.signature import with_input_shapes
from hexglass.model.workload import prepare_workload
from hexglass.running.agreement import min_sqnr_for
from hexglass.running.cpu_check import check_against_cpu


def small_resnet():
    return prepare_workload(Model(resnet18(image_size=64)), {})


def test_runs_whole_on_the_npu_with_no_transpose_between_convolutions():
    trial = check_against_cpu(small_resnet(), {}, min_sqnr_for(quantised=False))
    assert trial.passed
    assert trial.outputs[0].cosine >= 0.999
    assert {node["placement"] for node in trial.report["nodes"]} == {"npu"}
    (partition,) = trial.report["partitions"]
    ops = [op["type"] for op in partition["ops"]]
    convolutions = [index for index, op in enumerate(ops) if op == "Conv2d"]
    # Those after the model's last layer are sentinels.
    assert ops[: ops.index("FullyConnected")].count("Conv2d") == 20
    assert "Transpose" not in ops[convolutions[0] : convolutions[-1]]


def test_runs_whole_on_the_npu_with_a_free_batch(npu):
    free = with_input_shapes(Model(resnet18(image_size=32)), {"image": ["batch", 3, 32, 32]})
    free.proto.graph.output[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    npu.assert_matches_cpu(free.proto, {"image": normal(2, 3, 32, 32)})


def test_the_benchmark_finds_it_as_cheap_as_on_the_incumbent():
    results = measure(small_resnet(), repeats=1)
    for figures in results.values():
        assert (figures.cpu_nodes, figures.partitions, figures.unpriced_ops, figures.agrees) == (0, 1, 0, True)
    assert results[HEXGLASS].cycles <= 1.05 * results[INCUMBENT].cycles
