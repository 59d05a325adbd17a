// before: Conv2d -> Relu -> Transpose -> Reshape -> Transpose -> Reshape -> Transpose, which only reorder channels
// after:  Conv2d(filters in that order) -> Relu
#include <algorithm>

#include "base/error.h"
#include "passes/speed/rules.h"
#include "passes/speed/weights.h"

namespace hexglass {
namespace {

// For each channel of Reshape -> Transpose -> Reshape on `planes`, the one that it was; nothing if more has changed.
std::optional<Axes> channel_order(const Shape& planes, Shape blocks, Axes permutation) {
  const int64_t channels = planes[1], area = planes[2] * planes[3];
  int64_t untouched = 1;
  while (untouched < area && !blocks.empty() && permutation.back() == std::ssize(blocks) - 1) {
    untouched *= blocks.back();
    blocks.pop_back();
    permutation.pop_back();
  }
  if (untouched != area) return std::nullopt;
  Axes order = Constant::of({ElementType::int32, blocks}, axis_range(0, element_count(blocks)))
                   .transposed(permutation)
                   .integers();
  for (int64_t i = 0; i < std::ssize(order); ++i) {
    if (order[i] != i / channels * channels + order[i % channels]) return std::nullopt;
  }
  order.resize(channels);
  return order;
}

Value with_last_axis_in(const Axes& order, Value x) {
  const auto source = [order](int64_t run) {
    const int64_t count = std::ssize(order);
    return std::optional(run - run % count + order[run % count]);
  };
  return rearranged(x, x.shape(), 1, fmt::format("order {}", order), source);
}

std::optional<Value> made_in_order(Rewriter& rewriter, Value x, const Axes& order) {
  const std::optional<Op> op = rewriter.sole_source(x);
  if (!op) return {};
  std::vector<Value> inputs = rewriter.inputs_of(*op);
  if (is_activation(rewriter, *op)) {
    const std::optional<Value> inner = made_in_order(rewriter, inputs[0], order);
    if (!inner) return {};
    inputs[0] = *inner;
    return rewriter.again(*op, inputs);
  }
  if (!is_plain_convolution(rewriter, *op) || !can_be_rearranged(inputs[1])) return {};
  if (inputs[1].encoding() && inputs[1].encoding()->scales.size() > 1) return {};
  for (Value& constant : std::span(inputs).subspan(1)) constant = with_last_axis_in(order, constant);
  return rewriter.again(*op, inputs);
}

// Where no convolution comes before, one that only picks channels is still cheaper than the Transposes.
std::optional<Value> picked(Value x, const Axes& order) {
  constexpr int64_t kMostChannels = 1024;
  const int64_t count = std::ssize(order);
  if (!is_float(x.type()) || count > kMostChannels) return {};
  std::vector<double> weights(count * count);
  for (int64_t filter = 0; filter < count; ++filter) weights[order[filter] * count + filter] = 1;
  const Param ones = unsigned_list({1, 1});
  return x.builder().emit(
      OpType::Conv2d, {x, x.builder().constant(Constant::of({x.type(), {1, 1, count, count}}, weights))}, x.tensor(),
      {{"stride", ones}, {"dilation", ones}, {"pad_amount", unsigned_pairs({0, 0}, {0, 0})}, {"group", 1U}});
}

}  // namespace

std::optional<Value> fold_shuffles(Rewriter& rewriter, const Op& op) {
  if (op.type != OpType::Reshape || rewriter.output(op).rank() != 4) return {};
  std::vector<Op> steps = {op};
  for (const OpType op_type : {OpType::Transpose, OpType::Reshape, OpType::Transpose}) {
    const std::optional<Op> earlier = rewriter.sole_source(rewriter.input(steps.back(), 0), op_type);
    if (!earlier) return {};
    steps.push_back(*earlier);
  }
  const Shape& planes = rewriter.output(op).shape();
  if (steps[3].integers("perm") != Axes{0, 3, 1, 2} || rewriter.output(steps[3]).shape() != planes) return {};
  const std::optional<Axes> order =
      channel_order(planes, rewriter.input(steps[1], 0).shape(), steps[1].integers("perm"));
  if (!order) return {};
  for (const Op& step : steps) rewriter.absorb(step);
  const Value image = rewriter.input(steps[3], 0);
  std::optional<Value> result = made_in_order(rewriter, image, *order);
  if (!result) result = picked(image, *order);
  return result ? std::optional(channels_first(*result)) : std::nullopt;
}

}  // namespace hexglass
