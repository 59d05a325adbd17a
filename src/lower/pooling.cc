#include <algorithm>

#include "lower/declared_shapes.h"
#include "lower/indexing.h"
#include "lower/ranking.h"
#include "lower/registry.h"
#include "lower/scatter.h"
#include "lower/window.h"

namespace hexglass {
namespace {

Window read_pool_window(Lowering& op, Value x) {
  // Rounding up shows in the output's shape.
  op.ignore({"ceil_mode"});
  Window window = read_window(op, x, op.integers("kernel_shape"));
  for (size_t axis = 0; op.text("auto_pad", "").starts_with("SAME") && axis < window.rank(); ++axis) {
    require(window.overhang(axis) > -2,
            "its stride of {} leaves elements over, and the CPU provider then starts elsewhere than ONNX defines",
            window.strides[axis]);
  }
  return window;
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

// With padding, HTP gives zeros for these.
bool averages_to_zero(const Window& window, int64_t channels) {
  return channels == 1 || std::ranges::min(window.output) == 1 || std::ranges::max(window.strides) > 2;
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
  if (window.rank() == 3) {
    // Each plane, and then along the depth.
    const int64_t batch = image.dim(0), depth = image.dim(1), channels = image.dim(4);
    const Value planes =
        pool(reshape(image, {batch * depth, image.dim(2), image.dim(3), channels}), window.part(1, 3), is_max);
    const int64_t area = planes.dim(1) * planes.dim(2);
    const Window downwards = window.part(0, 1).followed_by(plain_window({area}, {area}, {1}));
    return reshape(pool(reshape(planes, {batch, depth, area, channels}), downwards, is_max),
                   image_result(image, window, channels).shape);
  }
  // Windows that ceil_mode adds get more padding, so that HTP always rounds down.
  for (size_t axis = 0; axis < window.rank(); ++axis)
    window.pads_after[axis] += std::max<int64_t>(window.overhang(axis), 0);
  // With strides of 2, some oblong kernels crash the backend.
  Builder& builder = image.builder();
  const bool is_oblong = window.kernel[0] != window.kernel[1] && all_equal(window.strides, 2);
  const bool is_dense = all_equal(window.dilations, 1);
  const bool is_native = is_dense && !(is_oblong && builder.guard("pool_oblong_stride"));
  const bool is_padded = !all_equal(window.pads_before, 0) || !all_equal(window.pads_after, 0);
  const bool is_of_lines = image.dim(0) > 1 && image.dim(1) == 1 && window.kernel[0] == 1 && window.output[0] == 1;
  const int64_t padded_width = window.input[1] + window.pads_before[1] + window.pads_after[1];
  if (is_of_lines && is_padded && padded_width % 64 == 0 && builder.guard("pool_of_padded_lines")) {
    const int64_t batch = window.input[0] = window.output[0] = image.dim(0);
    window.strides[0] = 1;
    const Value rows = pool(reshape(image, {1, batch, image.dim(2), image.dim(3)}), window, is_max);
    return reshape(rows, {batch, 1, rows.dim(2), rows.dim(3)});
  }
  if (is_dense && !is_native && (!is_max || is_padded)) {
    // Every column, and then each second. Unlike a sum of slices, this has a quantised form, and needs no border.
    window.strides[1] = 1;
    window.output[1] = window.input[1] + window.pads_before[1] + window.pads_after[1] - window.kernel[1] + 1;
    return slice(pool(image, window, is_max), 2, 0, window.output[1], 2);
  }
  if (!is_native || (is_padded && !has_usual_padding(window, is_max) && builder.guard("pool_unusual_padding")) ||
      (is_padded && !is_max && averages_to_zero(window, image.dim(-1)) && builder.guard("pool_padded_zeros")))
    image = pad_explicitly(image, window, is_max ? -kLargestHalf : 0);
  if (!is_native) return pool_by_slices(image, window, is_max);

  Params params = {{"filter_size", unsigned_list(window.kernel)},
                   {"stride", unsigned_list(window.strides)},
                   {"pad_amount", unsigned_pairs(window.pads_before, window.pads_after)},
                   {"rounding_mode", 0U}};
  if (!is_max) params["count_pad_for_edges"] = true;
  return image.builder().emit(is_max ? OpType::PoolMax2d : OpType::PoolAvg2d, {image},
                              image_result(image, window, image.dim(-1)), params);
}

// For each output position and each element of the kernel, the offset in one channel of the input; -1 in the padding.
Shape window_offsets(const Window& window) {
  const int64_t taps = element_count(window.kernel), count = element_count(Shape{element_count(window.output), taps});
  require(count <= 1 << 24, "its windows cover {} elements of each channel, and Hexglass lists at most 2^24", count);
  Shape offsets(count);
  for (int64_t i = 0; i < count; ++i) {
    int64_t position = i / taps, tap = i % taps, stride = 1;
    for (auto axis = std::ssize(window.kernel) - 1; axis >= 0 && offsets[i] >= 0; --axis) {
      const int64_t at = position % window.output[axis] * window.strides[axis] - window.pads_before[axis] +
                         tap % window.kernel[axis] * window.dilations[axis];
      offsets[i] = at < 0 || at >= window.input[axis] ? -1 : offsets[i] + at * stride;
      position /= window.output[axis];
      tap /= window.kernel[axis];
      stride *= window.input[axis];
    }
  }
  return offsets;
}

// [images * channels, output positions, kernel]
Value unfolded(Value planes, const Shape& offsets, const Window& window) {
  return reshape(gather(planes, 1, offsets),
                 {planes.dim(0), element_count(window.output), element_count(window.kernel)});
}

Value max_indices(Value x, const Window& window, bool is_column_major) {
  const int64_t taps = element_count(window.kernel), area = element_count(window.input);
  Shape offsets = window_offsets(window);
  // Padding repeats a window's first element, which changes neither the maximum nor where it first occurs.
  for (auto begin = offsets.begin(); begin != offsets.end(); begin += taps) {
    const auto first = std::find_if(begin, begin + taps, [](int64_t offset) { return offset >= 0; });
    require(first != begin + taps, "one of its windows lies wholly in the padding");
    std::replace(begin, begin + taps, int64_t{-1}, int64_t{*first});
  }
  const Value best = arg_max(unfolded(as_rows(x, 2), offsets, window), 2);
  Value table = x.builder().constant(Constant::of({ElementType::int32, {std::ssize(offsets)}}, offsets));
  if (is_column_major) {
    const Axes order = axis_range(0, std::ssize(window.input)), backwards(order.rbegin(), order.rend());
    const Value numbers = reshape(positions(x.builder(), {area}, 0), permuted(window.input, backwards));
    table = gather(reshape(transpose(numbers, backwards), {area}), 0, table);
  }
  const auto starts = [&](int64_t axis, int64_t size) {
    return positions(x.builder(), best.shape(), axis) * static_cast<double>(size);
  };
  return gather(table, 0, best + starts(1, taps)) + starts(0, area);
}

void lower_max_unpool(Lowering& op) {
  op.ignore({"kernel_shape", "pads", "strides"});
  const Shape& shape = op.output_shape();
  const Value x = op.has_input(2) ? provided_input_is(op, 2, shape, op.input(0)) : op.input(0);
  const int64_t size = element_count(shape);
  op.output(0, reshape(scatter_rows(expand(scalar(x, 0), {size, 1}), checked_indices(op.input(1), size), x), shape));
}

Value p_norm(Value x, const Axes& axes, int64_t p) {
  require(p > 0, "its p is {}", p);
  if (p == 1) return reduce(OpType::ReduceSum, abs(x), axes);
  // Powers of numbers up to 1 cannot overflow, and those that underflow do not count.
  const Value largest = maximum(reduce(OpType::ReduceMax, abs(x), axes), scalar(x, 1e-4));
  const auto power = [](Value base, double exponent) {
    return elementwise(OpType::ElementWisePower, {base, scalar(base, exponent)});
  };
  const auto exponent = static_cast<double>(p);
  return largest * power(reduce(OpType::ReduceSum, power(abs(x) / largest, exponent), axes), 1 / exponent);
}

void lower_lp_pool(Lowering& op) {
  const Value x = op.input(0), planes = as_rows(x, 2);
  const Window window = read_pool_window(op, x);
  Shape offsets = window_offsets(window);
  std::ranges::replace(offsets, -1, planes.dim(1));
  const Value windows = unfolded(pad(planes, 1, 0, 1, 0), offsets, window);
  op.output(0, reshape(p_norm(windows, {2}, op.integer("p", 2)), op.output_shape()));
}

void lower_global_lp_pool(Lowering& op) {
  op.output(0, reshape(p_norm(as_rows(op.input(0), 2), {1}, op.integer("p", 2)), op.output_shape()));
}

void lower_max_pool(Lowering& op) {
  const Value x = op.input(0);
  const bool is_column_major = op.flag("storage_order");
  const Window window = read_pool_window(op, x);
  if (op.wants_output(1)) op.output(1, reshape(max_indices(x, window, is_column_major), op.output_shape()));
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

auto global_pool(OpType reduction) {
  return [=](Lowering& op) {
    const Value image = channels_last(op.input(0));
    op.output(0, channels_first(reduce(reduction, image, axis_range(1, image.rank() - 1))));
  };
}

}  // namespace

Operators pooling_operators() {
  return {
      {"AveragePool", lower_average_pool, "1 to 3 spatial axes."},
      {"GlobalAveragePool", global_pool(OpType::ReduceMean)},
      {"GlobalMaxPool", global_pool(OpType::ReduceMax)},
      {"GlobalLpPool", lower_global_lp_pool},
      {"LpPool", lower_lp_pool, "1 to 3 spatial axes."},
      {"MaxPool", lower_max_pool, "1 to 3 spatial axes."},
      {"MaxUnpool", lower_max_unpool},
  };
}

}  // namespace hexglass
