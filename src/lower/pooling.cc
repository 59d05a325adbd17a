#include <algorithm>

#include "lower/registry.h"
#include "lower/window.h"

namespace hexglass {
namespace {

Window read_pool_window(Lowering& op, Value x) {
  // Rounding up shows in the output's shape.
  op.ignore({"ceil_mode"});
  return read_window(op, x, op.integers("kernel_shape"));
}

// HTP's pools validate with any padding, but are right only with the usual ones.
bool has_usual_padding(const Window& window, bool is_max) {
  const int64_t size = window.kernel[0], stride = window.strides[0], before = window.pads_before[0];
  if (!all_equal(window.kernel, size) || !all_equal(window.strides, stride) || !all_equal(window.pads_before, before))
    return false;
  const bool is_centred = size % 2 == 1 && before == size / 2 && (is_max || size <= 5);
  const auto suits = [&](int64_t after) { return after == before || (after == before + 1 && stride > 1); };
  return (before == 0 || is_centred) && std::ranges::all_of(window.pads_after, suits);
}

// One axis after the other, from a slice for each element of the kernel.
Value pool_by_slices(Value image, const Window& window, bool is_max) {
  for (int64_t axis = 0; axis < std::ssize(window.kernel); ++axis) {
    const Value source = is_max ? image : image * (1 / static_cast<double>(window.kernel[axis]));
    const int64_t span = (window.output[axis] - 1) * window.strides[axis] + 1;
    for (int64_t tap = 0; tap < window.kernel[axis]; ++tap) {
      const int64_t begin = tap * window.dilations[axis];
      const Value taken = slice(source, axis + 1, begin, begin + span, window.strides[axis]);
      image = tap == 0 ? taken : is_max ? maximum(image, taken) : image + taken;
    }
  }
  return image;
}

// An average counts the padding.
Value pool(Value image, Window window, bool is_max) {
  // Windows that ceil_mode adds get more padding, so that HTP always rounds down.
  for (size_t axis = 0; axis < window.rank(); ++axis)
    window.pads_after[axis] += std::max<int64_t>(window.overhang(axis), 0);
  // With strides of 2, some oblong kernels crash the backend.
  const bool is_native = window.rank() == 2 && all_equal(window.dilations, 1) &&
                         (window.kernel[0] == window.kernel[1] || !all_equal(window.strides, 2));
  if (!is_native || !has_usual_padding(window, is_max))
    image = pad_explicitly(image, window, is_max ? -kLargestHalf : 0);
  if (!is_native) return pool_by_slices(image, window, is_max);

  Params params = {{"filter_size", unsigned_list(window.kernel)},
                   {"stride", unsigned_list(window.strides)},
                   {"pad_amount", unsigned_pairs(window.pads_before, window.pads_after)},
                   {"rounding_mode", 0U}};
  if (!is_max) params["count_pad_for_edges"] = true;
  return image.builder().emit(is_max ? "PoolMax2d" : "PoolAvg2d", {image}, image_result(image, window, image.dim(-1)),
                              params);
}

void lower_max_pool(Lowering& op) {
  const Value x = op.input(0);
  // It concerns only the indices.
  op.ignore({"storage_order"});
  const Window window = read_pool_window(op, x);
  // The only integers that ONNX pools have 8 bits, which FP16 holds exactly.
  const Value image = to_image(is_float(x.type()) ? x : convert(x, ElementType::float32));
  op.output(0, convert(from_image(pool(image, window, /*is_max=*/true), x.rank()), x.type()));
}

// For each output position, the kernel's size over the number of elements that ONNX divides by.
std::vector<double> divisor_corrections(const Window& window, bool counts_padding) {
  std::vector<double> factors = {1};
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t first = counts_padding ? -window.pads_before[axis] : 0;
    const int64_t last = window.input[axis] + (counts_padding ? window.pads_after[axis] : 0);
    std::vector<double> extended;
    for (const double factor : factors) {
      for (int64_t position = 0; position < window.output[axis]; ++position) {
        const int64_t begin = position * window.strides[axis] - window.pads_before[axis];
        int64_t count = 0;
        for (int64_t at = begin; at < begin + window.reach(axis); at += window.dilations[axis])
          count += at >= first && at < last ? 1 : 0;
        require(count > 0, "one of its windows lies wholly in the padding");
        extended.push_back(factor * static_cast<double>(window.kernel[axis]) / static_cast<double>(count));
      }
    }
    factors = std::move(extended);
  }
  return factors;
}

// HTP always counts the padding here, and a constant map corrects the edges. That gives every divisor that ONNX
// defines, and leaving the padding out of the count can cost HTP hundreds of times more.
void lower_average_pool(Lowering& op) {
  const Value x = op.input(0);
  const Window window = read_pool_window(op, x);
  Value y = pool(to_image(x), window, /*is_max=*/false);
  const std::vector<double> factors = divisor_corrections(window, op.flag("count_include_pad"));
  if (std::ranges::count(factors, 1) != std::ssize(factors)) {
    Shape shape = y.shape();
    shape.front() = shape.back() = 1;
    y = y * op.constant(Constant::of({y.type(), shape}, factors));
  }
  op.output(0, from_image(y, x.rank()));
}

auto global_pool(const std::string& reduction) {
  return [=](Lowering& op) {
    const Value image = channels_last(op.input(0));
    op.output(0, channels_first(reduce(reduction, image, axis_range(1, image.rank() - 1))));
  };
}

}  // namespace

Operators pooling_operators() {
  return {
      {"AveragePool", lower_average_pool, "1 to 3 spatial axes."},
      {"GlobalAveragePool", global_pool("ReduceMean")},
      {"GlobalMaxPool", global_pool("ReduceMax")},
      {"MaxPool", lower_max_pool, "1 to 3 spatial axes; without the indices."},
  };
}

}  // namespace hexglass
