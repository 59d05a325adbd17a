#include <algorithm>

#include "lower/registry.h"
#include "lower/window.h"

namespace hexglass {
namespace {

Window read_pool_window(Lowering& op, Value x) {
  // Rounding up shows in the output's shape.
  op.ignore({"ceil_mode"});
  const Window window = read_window(op, x, op.integers("kernel_shape"));
  require(std::ranges::count(window.dilations, 1) == std::ssize(window.dilations),
          "it is dilated, and HTP's pools are not");
  return window;
}

// Windows that ceil_mode adds get more padding, so that HTP always rounds down.
Value pool(const std::string& op_type, Value image, const Window& window, Params params = {}) {
  Shape pads_after = window.pads_after;
  for (size_t axis = 0; axis < window.rank(); ++axis) pads_after[axis] += std::max<int64_t>(window.overhang(axis), 0);
  params.insert({{"filter_size", unsigned_list(window.kernel)},
                 {"stride", unsigned_list(window.strides)},
                 {"pad_amount", unsigned_pairs(window.pads_before, pads_after)},
                 {"rounding_mode", 0U}});
  return image.builder().emit(op_type, {image}, image_result(image, window, image.dim(-1)), params);
}

void lower_max_pool(Lowering& op) {
  const Value x = op.input(0);
  // It concerns only the indices.
  op.ignore({"storage_order"});
  const Window window = read_pool_window(op, x);
  require(window.rank() == 2, "it has 3 spatial axes, and HTP's max pool takes 1 or 2");
  op.output(0, from_image(pool("PoolMax2d", to_image(x), window), x.rank()));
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
        const int64_t count = std::min(begin + window.kernel[axis], last) - std::max(begin, first);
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
  Value y = pool(window.rank() == 2 ? "PoolAvg2d" : "PoolAvg3d", to_image(x), window, {{"count_pad_for_edges", true}});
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
      {"AveragePool", lower_average_pool, "1 to 3 spatial axes; no dilation."},
      {"GlobalAveragePool", global_pool("ReduceMean")},
      {"GlobalMaxPool", global_pool("ReduceMax")},
      {"MaxPool", lower_max_pool, "1 or 2 spatial axes; no dilation; without the indices."},
  };
}

}  // namespace hexglass
