// before: Conv2d -> InstanceNorm
// after:  the same, and Conv2d -> a Conv2d to two channels -> a private output
//
// Bounds show most tensors to fit FP16. Others are rescaled, and those that remain get sentinels.
#include <algorithm>
#include <random>

#include "passes/range/exposure.h"
#include "passes/range/masks.h"
#include "passes/range/rescale.h"
#include "passes/table.h"
#include "passes/transforms.h"
#include "program/arithmetic.h"
#include "program/link.h"
#include "program/movement.h"

namespace hexglass {
namespace {

// The host looks at so few itself.
constexpr int64_t kMostUnpooled = 512;

// With a last axis that suits HTP's vectors.
Value in_rows(Value x) {
  constexpr int64_t kFewestChannels = 8, kMostChannels = 8192, kChannels = 2 * kVectorLength;
  if (x.dim(-1) >= kFewestChannels && x.dim(-1) <= kMostChannels) return x;
  x = reshape(x, {1, x.size()});
  // Elements that come twice do no harm.
  if (const int64_t rest = x.size() % kChannels; rest != 0) x = concat({x, slice(x, 1, 0, kChannels - rest)}, 1);
  return reshape(x, {x.size() / kChannels, kChannels});
}

// Two sums of each row, with signs that look random. The matrix unit makes them at a tenth of the cost of a maximum. It
// takes a mark for infinity, and a number that is nearly one stands out from the rest.
Value signed_sums(Value x) {
  constexpr int64_t kSums = 2;
  const int64_t channels = x.dim(-1);
  std::minstd_rand random;  // NOLINT(cert-*): the same program must come of every build
  std::vector<double> signs(channels * kSums);
  for (double& sign : signs) sign = (random() >> 8) % 2 == 0 ? 1 : -1;
  Builder& builder = x.builder();
  if (x.rank() < kMaxRank) {
    const Value rows = reshape(x, {x.size() / channels, channels});
    return builder.emit(OpType::FullyConnected,
                        {rows, builder.constant(Constant::of({x.type(), {kSums, channels}}, signs))},
                        {x.type(), {rows.dim(0), kSums}}, {{"keep_dims", false}});
  }
  return builder.emit(OpType::Conv2d, {x, builder.constant(Constant::of({x.type(), {1, 1, channels, kSums}}, signs))},
                      {x.type(), {x.dim(0), x.dim(1), x.dim(2), kSums}},
                      {{"stride", unsigned_list({1, 1})},
                       {"dilation", unsigned_list({1, 1})},
                       {"group", 1U},
                       {"pad_amount", unsigned_pairs({0, 0}, {0, 0})}});
}

// By windows of 2 × 2, since larger ones cost many times more.
Value pooled_maxima(Value x) {
  Value image = x.rank() == kMaxRank ? x : reshape(x, {1, 1, x.size() / x.dim(-1), x.dim(-1)});
  while (image.dim(1) * image.dim(2) > 1 && image.size() > kMostUnpooled) {
    const Shape window = {std::min<int64_t>(image.dim(1), 2), std::min<int64_t>(image.dim(2), 2)};
    const Shape padding = {image.dim(1) % window[0], image.dim(2) % window[1]};
    const Shape shape = {image.dim(0), (image.dim(1) + 1) / 2, (image.dim(2) + 1) / 2, image.dim(3)};
    image = x.builder().emit(OpType::PoolMax2d, {image}, image.tensor().with_shape(shape),
                             {{"filter_size", unsigned_list(window)},
                              {"stride", unsigned_list(window)},
                              {"pad_amount", unsigned_pairs({0, 0}, padding)},
                              {"rounding_mode", 0U}});
  }
  return image;
}

// Numbers that are all below the limit of `kind` unless the sentinel is to fire. For an overflow it is their sizes.
Value sentinel_numbers(Value x, Sentinel::Kind kind, const Bound& bound) {
  using enum Sentinel::Kind;
  if (x.rank() > kMaxRank)
    x = reshape(x, {x.size() / element_count(std::span(x.shape()).last(3)), x.dim(-3), x.dim(-2), x.dim(-1)});
  const bool is_large = x.size() > kMostUnpooled;
  if (is_large) x = in_rows(x);
  if (kind == divisor && bound.low < 0) x = abs(x);
  if (kind != overflow && kind != positive_overflow) x = elementwise(OpType::ElementWiseNeg, {x});
  if (is_large) x = kind == overflow ? signed_sums(x) : pooled_maxima(x);
  return cast(reshape(x, {1, 1, 1, x.size()}), ElementType::float32);
}

// A zero, unless `has_fired`: then its Gather is out of range, which fails the run in any provider.
Value zero_or_failure(Value has_fired) {
  Builder& builder = has_fired.builder();
  const Value zeros = builder.constant(Constant::filled({ElementType::float32, {2, 1}}, 0));
  const Value index = reduce(OpType::ReduceMax, reshape(has_fired, {has_fired.size()}), {0});
  return reshape(gather(zeros, 0, index), {1});
}

// The compiler drops what no output needs.
void tie_to_an_output(Builder& builder, Value zero) {
  Program& program = builder.program();
  Port& port =
      *std::ranges::min_element(program.outputs, {}, [](const Port& each) { return element_count(each.shape); });
  const auto plus_zero = [&](Value y) {
    if (y.type() == ElementType::boolean) return reshape(predicate(OpType::ElementWiseOr, {y, zero > 0}), y.shape());
    return reshape(y + cast(zero, y.type()), y.shape());
  };
  const Value y = builder.value(port.tensor);
  if (is_float(y.type()) || y.type() == ElementType::boolean || (y.type() == ElementType::int32 && !y.encoding())) {
    port.tensor = plus_zero(y).id();
  } else if (y.encoding()) {
    port.tensor = builder
                      .emit(OpType::ElementWiseSelect,
                            {reshape(zero < 1, Shape(y.rank(), 1)), y,
                             builder.constant(Constant::filled({y.type(), Shape(y.rank(), 1)}, 0), y.encoding())},
                            y.tensor())
                      .id();
  } else {
    const auto source = std::ranges::find(program.ops, std::vector{y.id()}, &Op::outputs);
    const bool is_widened = source != program.ops.end() && source->type == OpType::Cast;
    const Value narrow = is_widened ? builder.value(source->inputs[0]) : cast(y, ElementType::int32);
    port.tensor = builder.emit(OpType::Cast, {plus_zero(narrow)}, y.tensor()).id();
  }
}

void add_sentinels(Program& program, const std::vector<Exposure>& exposed, const std::vector<Bound>& bounds,
                   const PassContext& context) {
  const bool is_for_host = context.settings.narrows_ports;
  const size_t first_new = program.ops.size();
  Builder builder(program);
  std::vector<Value> parts;
  for (const auto& [id, kind, origin] : exposed) {
    builder.set_origin(origin.nodes);
    const Value numbers = sentinel_numbers(builder.value(id), kind, bounds[id]);
    program.sentinels.push_back({kind, numbers.size(), origin});
    // Written so that NaN fires.
    const auto index = [&](double number) {
      return builder.constant(Constant::filled({ElementType::int32, {}}, number));
    };
    parts.push_back(is_for_host ? numbers
                                : select((kind == Sentinel::Kind::overflow ? abs(numbers) : numbers) < limit_of(kind),
                                         index(0), index(2)));
  }
  const Value all = concat(parts, kMaxRank - 1);
  if (is_for_host) {
    program.outputs.push_back({kSentinelPort, all.id(), all.shape()});
  } else {
    tie_to_an_output(builder, zero_or_failure(all));
  }
  for (const Op& op : std::span(program.ops).subspan(first_new)) {
    if (context.accepts(program, op)) continue;
    throw GuardRefused(fmt::format("its values may outgrow FP16, and HTP refuses the op that would watch them, {}",
                                   describe(program, op)),
                       op.origin.nodes);
  }
}

}  // namespace

void keep_in_range(Program& program, PassContext& context) {
  // It has the range of float32.
  if (context.settings.uses_bfloat16) return;
  const std::vector<bool> is_masking = tolerates_masks(program);
  for (Port& input : program.inputs) input.is_mask = is_masking[input.tensor];
  const std::vector<Bound> bounds = rescale(program, Bounds(program, is_masking), context.headroom);
  if (context.settings.watches) {
    if (const std::vector<Exposure> exposed = exposures(program, bounds, context); !exposed.empty())
      add_sentinels(program, exposed, bounds, context);
  }
  drop_unused(program);
}

}  // namespace hexglass
