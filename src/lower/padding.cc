// Operators that add or remove elements at the ends of axes.
#include <algorithm>

#include "lower/declared_shapes.h"
#include "lower/registry.h"

namespace hexglass {
namespace {

constexpr int64_t kLargestConstantBorder = 1 << 20;

// How many elements each axis gains at its ends. A negative number removes some.
struct Margins {
  Shape before, after;
};

// The position inside an axis of `extent` elements whose value the mode repeats at `position`.
int64_t padding_source(const std::string& mode, int64_t position, int64_t extent) {
  if (mode == "edge" || extent == 1) return std::clamp<int64_t>(position, 0, extent - 1);
  const int64_t period = mode == "wrap" ? extent : 2 * extent - 2;
  const int64_t phase = (position % period + period) % period;
  return phase < extent ? phase : period - phase;
}

// The same at run time, where the extent is a tensor too.
Value padding_source(const std::string& mode, Value position, Value extent) {
  if (mode == "edge" || mode == "constant") return maximum(minimum(position, extent + -1), scalar(position, 0));
  const Value period = mode == "wrap" ? extent : maximum(extent * 2 + -2, scalar(extent, 1));
  const Value phase = elementwise(OpType::ElementWiseMod, {position, period});
  return select(phase - extent < 0, phase, period - phase);
}

// QNN's Pad is right only on the height and width of an image, and there only with zeros or the image's own elements.
// Gives nothing for any other padding.
std::optional<Value> padded_image(Value x, const Margins& margins, const std::string& mode, Value fill) {
  const bool fills_with_zero = fill.constant() && fill.constant().value().scalar() == 0;
  if (!is_float(x.type()) || x.rank() != 4 || mode == "wrap" || !fills_with_zero) return std::nullopt;
  Shape shape = x.shape();
  Axes padded;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t widest = std::max(margins.before[axis], margins.after[axis]);
    if (mode == "reflect" && widest >= x.dim(axis)) return std::nullopt;
    if (widest > 0) padded.push_back(axis);
    shape[axis] += margins.before[axis] + margins.after[axis];
  }
  if (padded == Axes{2, 3}) {
    const Axes order = axis_move(4, 1, 3);
    const Margins moved{permuted(margins.before, order), permuted(margins.after, order)};
    return channels_first(padded_image(channels_last(x), moved, mode, fill).value());
  }
  if (padded != Axes{1, 2}) return std::nullopt;
  const uint32_t scheme = mode == "constant" ? 0 : mode == "reflect" ? 2 : 3;
  return x.builder().emit(OpType::Pad, {x}, {x.type(), shape},
                          {{"scheme", scheme},
                           {"pad_amount", unsigned_pairs(margins.before, margins.after)},
                           {"pad_constant_value", 0.0F}});
}

// One end of an axis, all of value `fill`.
Value border_of(Value fill, Shape shape, int64_t axis, int64_t extent) {
  shape[axis] = extent;
  if (extent > 0 && (!fill.constant() || element_count(shape) > kLargestConstantBorder)) return expand(fill, shape);
  return fill.builder().constant(
      Constant::filled({fill.type(), shape}, extent > 0 ? fill.constant().value().numbers()[0] : 0));
}

Value with_margins(Value x, Margins margins, const std::string& mode, Value fill) {
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    int64_t &before = margins.before[axis], &after = margins.after[axis];
    require(fits_int32(before) && fits_int32(after), "its pads {} and {} do not fit 32 bits", before, after);
    x = slice(x, axis, std::max<int64_t>(-before, 0), x.dim(axis) + std::min<int64_t>(after, 0));
    before = std::max<int64_t>(before, 0);
    after = std::max<int64_t>(after, 0);
  }
  if (const std::optional<Value> padded = padded_image(x, margins, mode, fill)) return *padded;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t before = margins.before[axis], after = margins.after[axis];
    if (mode == "constant") {
      x = concat({border_of(fill, x.shape(), axis, before), x, border_of(fill, x.shape(), axis, after)}, axis);
    } else {
      std::vector<int64_t> sources = axis_range(-before, x.dim(axis) + after);
      for (int64_t& source : sources) source = padding_source(mode, source, x.dim(axis));
      x = gather(x, axis, sources);
    }
  }
  return x;
}

// Each axis becomes a Gather of as many elements as the model declares.
Value with_run_time_margins(Lowering& op, Value x, const std::string& mode, Value fill) {
  const Value pads = op.input(1), zero = scalar(pads, 0);
  const int64_t count = pads.size() / 2, rank = x.rank();
  for (const int64_t axis : possible_axes(op, 3, count, rank)) {
    const Value before = entry_for_axis(op, 3, slice(pads, 0, 0, count), axis, rank, 0);
    const Value after = entry_for_axis(op, 3, slice(pads, 0, count, 2 * count), axis, rank, 0);
    const int64_t declared = op.output_shape().at(axis);
    const Value kept = minimum(before, zero) + minimum(after, zero) + static_cast<double>(x.dim(axis));
    const Value position = positions(x.builder(), {declared}, 0) - maximum(before, zero);
    const Value source = padding_source(mode, position, kept);
    const Value in_input = minimum(source - minimum(before, zero), scalar(pads, static_cast<double>(x.dim(axis) - 1)));
    x = gather(x, axis, indices_provided(in_input, matches(before + after, {declared - x.dim(axis)})));
    if (mode != "constant") continue;
    const Value is_inside = maximum(position - kept, -1 - position) < 0;
    x = select(reshape(is_inside, positions(x.builder(), x.shape(), axis).shape()), x, fill);
  }
  return x;
}

void lower_pad(Lowering& op) {
  const Value x = op.input(0);
  const std::string mode = op.text("mode", "constant");
  require(mode == "constant" || mode == "reflect" || mode == "edge" || mode == "wrap", "its mode '{}' is unknown",
          mode);
  const double value = op.real("value", 0);
  const Value fill = mode != "constant" ? scalar(x, 0) : op.has_input(2) ? reshape(op.input(2), {}) : scalar(x, value);
  if (op.has_input(1) && (!op.is_constant_input(1) || (op.has_input(3) && !op.is_constant_input(3)))) {
    return op.output(0, with_run_time_margins(op, x, mode, fill));
  }

  const Shape pads = op.integers_or_input("pads", 1);
  const Axes axes = op.has_input(3) ? op.constant_input(3, "axes").integers() : axis_range(0, x.rank());
  require(pads.size() == 2 * axes.size(), "it has {} pads for {} axes", pads.size(), axes.size());
  Margins margins{Shape(x.rank()), Shape(x.rank())};
  bool keeps_elements = x.size() > 0;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = normalized_axis(axes[i], x.rank()), before = pads[i], after = pads[i + axes.size()];
    margins.before[axis] = before;
    margins.after[axis] = after;
    keeps_elements = keeps_elements && x.dim(axis) + std::min<int64_t>(before, 0) > -std::min<int64_t>(after, 0);
  }
  require(keeps_elements || mode == "constant", "its pads {} leave no element to repeat", pads);
  op.output(0, keeps_elements ? with_margins(x, margins, mode, fill) : expand(fill, op.output_shape()));
}

void lower_center_crop_pad(Lowering& op) {
  const Value x = op.input(0);
  Margins margins{Shape(x.rank()), Shape(x.rank())};
  Shape extents;
  for (const int64_t named : op.integers("axes", axis_range(0, x.rank()))) {
    const int64_t axis = normalized_axis(named, x.rank());
    const int64_t growth = extents.emplace_back(op.output_shape().at(axis)) - x.dim(axis);
    margins.before[axis] = growth / 2;
    margins.after[axis] = growth - growth / 2;
  }
  op.output(0, with_margins(provided_input_is(op, 1, extents, x), margins, "constant", scalar(x, 0)));
}

}  // namespace

Operators padding_operators() { return {{"CenterCropPad", lower_center_crop_pad}, {"Pad", lower_pad}}; }

}  // namespace hexglass
