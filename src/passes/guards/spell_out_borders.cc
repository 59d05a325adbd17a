// before: Pad(image)                            Conv2d(a short line, wide padding)
// after:  Concat(border, image, border), twice  Concat(zeros, line, zeros) -> Conv2d
//
// Some of HTP's kernels get the border of an image wrong, so it is made for them.
#include <algorithm>

#include "passes/guards/rules.h"
#include "program/movement.h"

namespace hexglass {
namespace {

// `extent` copies of the first or last slice of an axis, or of zero.
Value border_along(Value x, int64_t axis, int64_t extent, std::optional<int64_t> copied) {
  Shape shape = x.shape();
  shape[axis] = extent;
  if (copied) return expand(slice(x, axis, *copied, *copied + 1), shape);
  const double zero = x.encoding() ? static_cast<double>(x.encoding()->zero_point()) : 0;
  return x.builder().constant(Constant::filled({x.type(), shape}, zero), x.encoding());
}

Value with_border(Value x, int64_t axis, int64_t before, int64_t after, bool repeats_edge) {
  if (before + after == 0) return x;
  const auto edge = [&](int64_t position) { return repeats_edge ? std::optional(position) : std::nullopt; };
  std::vector<Value> pieces = {x};
  if (before > 0) pieces.insert(pieces.begin(), border_along(x, axis, before, edge(0)));
  if (after > 0) pieces.push_back(border_along(x, axis, after, edge(x.dim(axis) - 1)));
  Shape shape = x.shape();
  shape[axis] += before + after;
  return x.builder().emit(OpType::Concat, pieces, x.tensor().with_shape(shape), {{"axis", unsigned_param(axis)}});
}

// A quantised Pad may give its result another encoding.
Value encoded_like(Value x, Value y) {
  if (x.encoding() == y.encoding()) return x;
  return x.builder().emit(OpType::Convert, {x}, y.tensor(),
                          {{"dynamic_input_data", false}, {"dynamic_output_data", false}});
}

std::vector<Value> pad_by_joining(Builder& builder, const Op& op) {
  constexpr uint32_t kZeros = 0, kEdge = 3;
  if (op.type != OpType::Pad) return {};
  const uint32_t scheme = std::get<uint32_t>(op.params.at("scheme"));
  const Shape pads = op.integers("pad_amount");
  const bool starts_at_left = pads.at(4) == 0;
  if (!(scheme == kEdge && builder.guard("edge_padding")) &&
      !(scheme == kZeros && starts_at_left && builder.guard("padding_without_left")))
    return {};
  Value x = builder.value(op.inputs[0]);
  for (const int64_t axis : {2, 1}) x = with_border(x, axis, pads[2 * axis], pads[2 * axis + 1], scheme == kEdge);
  return {encoded_like(x, builder.value(op.outputs[0]))};
}

// The compiler folds a line into eight rows, and takes the padding of each from its neighbours alone.
std::vector<Value> pad_short_line(Builder& builder, const Op& op) {
  constexpr int64_t kRows = 8;
  if (op.type != OpType::Conv2d) return {};
  std::vector<Value> inputs = builder.inputs_of(op);
  const Shape pads = op.integers("pad_amount");
  const int64_t length = inputs[0].dim(2);
  if (inputs[0].dim(1) != 1 || length % kRows != 0 || std::min(pads[2], pads[3]) == 0 ||
      std::max(pads[2], pads[3]) <= length / kRows || !builder.guard("short_padded_line"))
    return {};
  inputs[0] = with_border(inputs[0], 2, pads[2], pads[3], /*repeats_edge=*/false);
  Params params = op.params;
  params["pad_amount"] = unsigned_pairs({pads[0], 0}, {pads[1], 0});
  return {builder.emit(op.type, inputs, builder.value(op.outputs[0]).tensor(), params)};
}

// Except in 8 bits, a kernel of 3 in strides of 4 aborts the run if it starts two columns outside the image.
std::vector<Value> pad_before_long_stride(Builder& builder, const Op& op) {
  if (op.type != OpType::Conv2d) return {};
  std::vector<Value> inputs = builder.inputs_of(op);
  const Shape pads = op.integers("pad_amount");
  if (element_size(inputs[0].type()) == 1 || op.integers("stride")[1] != 4 || inputs[1].dim(1) > 3 || pads[2] != 2 ||
      !builder.guard("padded_stride_of_4"))
    return {};
  inputs[0] = with_border(inputs[0], 2, pads[2], 0, /*repeats_edge=*/false);
  Params params = op.params;
  params["pad_amount"] = unsigned_pairs({pads[0], 0}, {pads[1], pads[3]});
  return {builder.emit(op.type, inputs, builder.value(op.outputs[0]).tensor(), params)};
}

// Beyond its last column, this mode repeats it. The kernel reads on instead, if that column starts a tile.
std::vector<Value> resize_with_spare_column(Builder& builder, const Op& op) {
  constexpr int64_t kTileWidth = 4;
  const auto is_set = [&](const char* flag) { return std::get<bool>(op.params.at(flag)); };
  if (op.type != OpType::ResizeBilinear || is_set("align_corners") || is_set("half_pixel_centers")) return {};
  const Value x = builder.value(op.inputs[0]), y = builder.value(op.outputs[0]);
  const int64_t factor = y.dim(2) / x.dim(2);
  if (x.dim(2) % kTileWidth != 1 || factor < 2 || y.dim(2) % x.dim(2) != 0 || !builder.guard("resize_last_column"))
    return {};
  Shape wider = y.shape();
  wider[2] += factor;
  const Value image = with_border(x, 2, 0, 1, /*repeats_edge=*/true);
  return {slice(builder.emit(op.type, {image}, y.tensor().with_shape(wider), op.params), 2, 0, y.dim(2))};
}

}  // namespace

void spell_out_borders(Program& program, PassContext& context) {
  for (const auto rule : {pad_by_joining, pad_short_line, pad_before_long_stride, resize_with_spare_column})
    apply_guard(program, context, rule);
}

}  // namespace hexglass
