"""--inputs and --dim."""

import numpy as np
import onnx
import pytest
from command_line import parse

from hexglass.errors import HexglassError
from hexglass.model.loading import Model
from hexglass.model.workload import prepare_workload

ONE = Model(parse("g (float[2,3] x) => (float[2,3] y) { y = Neg(x) }"))
TWO = Model(parse("g (float[n,3] x, int64[n] k) => (float[n,3] y, int64[n] z) { y = Neg(x)  z = Neg(k) }"))
X = np.arange(6, dtype=np.float32).reshape(2, 3)
K = np.array([7, -8])


def samples(model, *paths, **dims):
    return prepare_workload(model, dims, paths).samples


def refusal(model, *paths, **dims):
    with pytest.raises(HexglassError) as caught:
        samples(model, *paths, **dims)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def npz(folder, name="in.npz", **arrays):
    np.savez(folder / name, **arrays)
    return folder / name


def data_set(folder, *named_arrays):
    folder.mkdir()
    for index, (name, array) in enumerate(named_arrays):
        onnx.save_tensor(onnx.numpy_helper.from_array(array, name), folder / f"input_{index}.pb")
    return folder


def assert_samples(actual, expected):
    assert [list(sample) for sample in actual] == [list(sample) for sample in expected]
    for ours, theirs in zip(actual, expected, strict=True):
        for name, array in theirs.items():
            np.testing.assert_array_equal(ours[name], array, strict=True)
            assert ours[name].flags.c_contiguous


def input_shapes(workload):
    inputs = workload.model.proto.graph.input
    return [[dim.dim_value for dim in value.type.tensor_type.shape.dim] for value in inputs]


@pytest.mark.parametrize("x", [X, X.astype(np.float64), X.astype(">f4"), np.asfortranarray(X), X.astype(np.int64)])
@pytest.mark.parametrize("k", [K, K.astype(np.int32), K.astype(np.float64)])
def test_npz_in_any_order_type_and_memory_layout(tmp_path, x, k):
    assert_samples(samples(TWO, npz(tmp_path, k=k, x=x)), [{"x": X, "k": K}])


def test_an_unnamed_array_feeds_a_sole_input(tmp_path):
    np.save(tmp_path / "any.npy", X)
    np.savez(tmp_path / "any.npz", X)
    assert_samples(samples(ONE, tmp_path / "any.npy", tmp_path / "any.npz"), [{"x": X}] * 2)
    assert "one unnamed array" in refusal(TWO, tmp_path / "any.npy")


def test_one_tensor_file_feeds_a_sole_input(tmp_path):
    onnx.save_tensor(onnx.numpy_helper.from_array(X), tmp_path / "image.pb")
    assert_samples(samples(ONE, tmp_path / "image.pb"), [{"x": X}])


def test_a_file_that_is_refused_is_answered_with_all_that_the_model_takes(tmp_path):
    np.save(tmp_path / "one.npy", X)
    (tmp_path / "in.csv").write_text("1,2,3")
    for path in tmp_path / "one.npy", tmp_path / "in.csv", tmp_path / "absent", npz(tmp_path, x=X, k=K + 0.5):
        assert refusal(TWO, path).endswith("; the model takes 'x' float32[n,3], 'k' int64[n]")


def test_tensor_files_go_by_name_or_else_by_position(tmp_path):
    data_set(tmp_path / "test_data_set_0", ("k", K), ("x", X))
    data_set(tmp_path / "test_data_set_1", (None, X + 1), (None, K))
    assert_samples(samples(TWO, tmp_path / "test_data_set_0"), [{"x": X, "k": K}])
    assert_samples(samples(TWO, tmp_path), [{"x": X, "k": K}, {"x": X + 1, "k": K}])


def test_a_folder_of_samples_is_read_in_numeric_order(tmp_path):
    for number in (10, 2, 1):
        np.save(tmp_path / f"sample{number}.npy", X + number)
    (tmp_path / "._sample1.npy").write_bytes(b"macOS metadata")
    assert_samples(samples(ONE, tmp_path), [{"x": X + number} for number in (1, 2, 10)])


def test_a_folder_with_one_npy_for_each_input(tmp_path):
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "k.npy", K)
    assert_samples(samples(TWO, tmp_path), [{"x": X, "k": K}])


def test_samples_stacked_on_a_leading_axis(tmp_path):
    path = npz(tmp_path, x=np.stack([X, -X]), k=np.stack([K, -K]))
    assert_samples(samples(TWO, path), [{"x": X, "k": K}, {"x": -X, "k": -K}])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": X}, "lacks 'k'; the model takes 'x' float32[n,3], 'k' int64[n]"),
        ({"x": X, "k": K, "label": K}, "has an unknown 'label'"),
        ({"x": X.T, "k": K}, "wrong shape [3, 2] for input 'x' float32[n,3]"),
        ({"x": X[0], "k": K}, "wrong shape [3] for input 'x'"),
        ({"x": X, "k": K + 0.5}, "'k' int64[n] cannot hold the float64 value 7.5"),
        ({"x": X, "k": K * np.nan}, "cannot hold the float64 value nan"),
        ({"x": X, "k": K.astype(np.uint64)}, "cannot hold the uint64 value 18446744073709551608"),
        ({"x": np.full((2, 3), 1e300), "k": K}, "cannot hold the float64 value 1e+300"),
        ({"x": np.full((2, 3), 2**24 + 1), "k": K}, "cannot hold the int64 value 16777217"),
        ({"x": X, "k": K.astype(str)}, "was given values of type <U"),
        ({"x": X, "k": K.astype(object)}, "pickles are not read"),
    ],
)
def test_what_does_not_fit_is_refused(tmp_path, arrays, message):
    error = refusal(TWO, npz(tmp_path, **arrays))
    assert message in error
    assert "in.npz" in error


def test_unreadable_files_are_refused(tmp_path):
    whole = npz(tmp_path, x=X).read_bytes()
    for content in (b"", b"1,2,3\n", whole[: len(whole) // 2]):
        (tmp_path / "in.npz").write_bytes(content)
        assert "is not a whole .npz or .npy file" in refusal(ONE, tmp_path / "in.npz")
    assert "No such file" in refusal(ONE, tmp_path / "absent.npz")
    folder = data_set(tmp_path / "empty")
    assert "holds no .npz" in refusal(ONE, folder)
    (folder / "input_0.pb").write_bytes(b"no tensor")
    assert "input_0.pb as an ONNX tensor" in refusal(ONE, folder)


def test_dimensions_come_from_the_inputs_and_must_agree(tmp_path):
    path = npz(tmp_path, x=X, k=K)
    assert input_shapes(prepare_workload(TWO, {}, [path])) == [[2, 3], [2]]
    assert "n=5" in refusal(TWO, path, n=5)
    mixed = prepare_workload(TWO, {}, [path, npz(tmp_path, "short.npz", x=X[:1], k=K[:1]), path])
    assert [(input_shapes(group), len(group.samples)) for group in mixed.by_shape()] == [
        ([[2, 3], [2]], 2),
        ([[1, 3], [1]], 1),
    ]


def test_open_dimensions_are_asked_for_by_name_or_position():
    model = Model(parse("g (float[batch,?,-1] x) => (float[batch,?,?] y) { y = Neg(x) }"))
    assert "give --dim x:1=N --dim x:2=N, or --inputs" in refusal(model, batch=1)
    assert input_shapes(prepare_workload(model, {"batch": 1, "x:1": 2, "x:2": 3})) == [[1, 2, 3]]
    assert refusal(model, bacth=1) == "the model has no dimension 'bacth'; it has 'batch', 'x:1', 'x:2'"


def test_an_input_with_an_initialiser_needs_no_value():
    model = Model(parse("g (float[2] x, float[2] w = {1, 2}) => (float[2] y) { y = Add(x, w) }"))
    assert list(samples(model)[0]) == ["x"]
