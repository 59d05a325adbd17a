"""Resizing, sampling and Fourier transforms."""

import numpy as np
import pytest
from graphs import check_node, integers, normal
from hypothesis import given, settings
from hypothesis import strategies as st

transformations = st.sampled_from(
    ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
)
flags = st.integers(0, 1)


def check_resize(npu, x, data, **attributes):
    extents = x.shape[2:]
    if data.draw(st.booleans()):
        scales = [data.draw(st.sampled_from([0.5, 0.7, 1, 1.5, 2, 2.2, 3])) for _ in extents]
        target = [np.array([1, 1, *scales], np.float32)]
    else:
        target = [None, np.array([*x.shape[:2], *(data.draw(st.integers(1, 12)) for _ in extents)])]
    attributes["coordinate_transformation_mode"] = data.draw(transformations)
    check_node(npu, "Resize", [x, None, *target], constants=(2, 3), opset=19, atol=0.01, **attributes)


@settings(max_examples=30)
@given(rank=st.integers(1, 3), is_float=st.booleans(), data=st.data())
def test_resize_nearest(npu, rank, is_float, data):
    shape = [2, 3, *[4, 5, 3][:rank]]
    x = normal(*shape) if is_float else integers(*shape, low=0, high=256, dtype=np.uint8)
    rounding = data.draw(st.sampled_from(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]))
    check_resize(npu, x, data, nearest_mode=rounding)


@settings(max_examples=30)
@given(rank=st.integers(2, 3), data=st.data())
def test_resize_linear(npu, rank, data):
    check_resize(npu, normal(2, 3, *[4, 5, 3][:rank]), data, mode="linear")


@given(excludes=flags, coefficient=st.sampled_from([-0.5, -0.75]), data=st.data())
def test_resize_cubic(npu, excludes, coefficient, data):
    check_resize(npu, normal(1, 2, 5, 6), data, mode="cubic", exclude_outside=excludes, cubic_coeff_a=coefficient)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("policy", ["stretch", "not_larger", "not_smaller"])
def test_resize_with_antialias(npu, mode, policy):
    inputs = [normal(1, 2, 12, 9), None, None, np.array([4, 5])]
    attributes = {"mode": mode, "antialias": 1, "axes": [3, 2], "keep_aspect_ratio_policy": policy}
    check_node(npu, "Resize", inputs, constants=[3], atol=0.01, **attributes)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_crop_and_resize(npu, mode):
    inputs = [normal(1, 2, 5, 6), np.float32([0, 0, 0.2, -0.3, 1, 1, 1.3, 0.8]), None, np.array([1, 2, 4, 7])]
    attributes = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0}
    check_node(npu, "Resize", inputs, constants=[1, 3], mode=mode, atol=0.01, **attributes)


def test_resize_of_a_long_axis(npu):
    inputs = [normal(1, 1, 2, 900), None, np.float32([1, 1, 1, 1.5])]
    check_node(npu, "Resize", inputs, constants=[2], mode="cubic", atol=0.01)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(("op_type", "opset", "scale"), [("Upsample", 9, 2), ("Upsample", 9, 1.5), ("Resize", 10, 0.6)])
def test_early_forms_of_resize(npu, mode, op_type, opset, scale):
    inputs = [normal(1, 2, 4, 5), np.float32([1, 1, 2, scale])]
    check_node(npu, op_type, inputs, constants=[1], opset=opset, mode=mode, atol=0.01)


@settings(max_examples=30)
@given(
    mode=st.sampled_from(["linear", "nearest", "cubic"]),
    padding=st.sampled_from(["zeros", "border", "reflection"]),
    aligns=flags,
    is_volume=st.booleans(),
)
def test_grid_sample(npu, mode, padding, aligns, is_volume):
    extents = [3, 4, 5] if is_volume and mode != "cubic" else [4, 5]
    grid = integers(2, *extents[::-1], len(extents), low=-40, high=40, dtype=np.float32) / 16
    attributes = {"mode": mode, "padding_mode": padding, "align_corners": aligns}
    check_node(npu, "GridSample", [normal(2, 3, *extents), grid], opset=20, atol=0.02, **attributes)


@given(size=st.lists(st.integers(2, 4), min_size=2, max_size=3), aligns=flags)
def test_affine_grid(npu, size, aligns):
    inputs = [normal(2, len(size), len(size) + 1), np.array([2, 3, *size])]
    check_node(npu, "AffineGrid", inputs, constants=[1], opset=20, align_corners=aligns, atol=0.01)


@settings(max_examples=8)
@given(groups=st.integers(1, 2), fields=st.integers(1, 2), stride=st.integers(1, 2), has_mask=st.booleans())
def test_deform_conv(npu, groups, fields, stride, has_mask):
    output = [4 // stride + 1] * 2
    mask = normal(2, fields * 6, *output) if has_mask else None
    inputs = [normal(2, 4, 4, 5), normal(6, 4 // groups, 2, 3), normal(2, fields * 12, *output), normal(6), mask]
    attributes = {"group": groups, "offset_group": fields, "strides": [stride] * 2, "pads": [1] * 4}
    check_node(npu, "DeformConv", inputs, constants=[1, 3], opset=19, atol=0.03, **attributes)


@given(
    ratio=st.integers(0, 2),
    scale=st.sampled_from([1.0, 0.5]),
    mode=st.sampled_from(["half_pixel", "output_half_pixel"]),
)
def test_roi_align(npu, ratio, scale, mode):
    boxes = np.float32([[0, 0, 7, 6], [1.5, 2, 4, 5.25], [2, 2, 2.25, 2.5], [-2, 3, 11, 9]]) / np.float32(scale)
    attributes = {"sampling_ratio": ratio, "spatial_scale": scale, "coordinate_transformation_mode": mode}
    inputs = [normal(2, 3, 7, 8), boxes, np.array([0, 1, 1, 0])]
    check_node(npu, "RoiAlign", inputs, output_height=2, output_width=3, atol=0.02, **attributes)


def test_max_roi_pool(npu):
    regions = np.float32([[0, 0, 0, 13, 11], [1, 3, 5, 6, 6], [1, 10, 8, 30, 30]])
    check_node(npu, "MaxRoiPool", [normal(2, 3, 7, 8), regions], constants=[1], pooled_shape=[2, 3], spatial_scale=0.5)


@given(parts=st.integers(1, 2), length=st.sampled_from([4, 6, 9]), axis=st.integers(1, 2), data=st.data())
def test_dft(npu, parts, length, axis, data):
    attributes = {"onesided" if parts == 1 else "inverse": data.draw(flags)}
    check_node(
        npu, "DFT", [normal(2, 6, 5, parts), np.array(length)], constants=[1], axis=axis, atol=0.02, **attributes
    )


@pytest.mark.parametrize("window", [None, normal(10)])
def test_stft(npu, window):
    check_node(npu, "STFT", [normal(2, 50, 1), np.array(4), window, np.array(10)], constants=[1, 2, 3], atol=0.02)
