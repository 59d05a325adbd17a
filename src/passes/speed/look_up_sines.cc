// before: Cast(positions) -> Multiply(frequencies) -> Concat -> Sin
// after:  Gather(sines and cosines, each byte of the positions) -> the sine of the sum of those angles -> Concat
//
// One table for each byte covers every int32, so the positions need no bound.
#include <algorithm>
#include <cmath>

#include "passes/numerics/angle_products.h"
#include "passes/speed/rules.h"

namespace hexglass {
namespace {

constexpr int64_t kRowsPerByte = 256, kBytes = 4;

struct Turn {
  Value cosines, sines;

  Turn rows(int64_t begin, int64_t end) const { return {slice(cosines, 1, begin, end), slice(sines, 1, begin, end)}; }
  Turn then(const Turn& other) const {
    return {cosines * other.cosines - sines * other.sines, sines * other.cosines + cosines * other.sines};
  }
};

// [1, 1, positions, frequencies]
Turn turn_of(Value positions, Value frequencies) {
  Builder& builder = positions.builder();
  const auto for_each_byte = [&](const std::vector<int64_t>& numbers) {
    return builder.constant(Constant::of({ElementType::int32, {1, kBytes, 1}}, numbers));
  };
  positions = reshape(positions, {1, 1, positions.size()});
  // Without Abs and Mod, for which the estimate has no price. No operand is negative, so any rounding towards zero
  // serves.
  const Value sizes = select(positions < 0, 0 - positions, positions);
  const Value shifted = elementwise(OpType::ElementWiseDivide, {sizes, for_each_byte({1, 1 << 8, 1 << 16, 1 << 24})});
  const Value higher = elementwise(OpType::ElementWiseDivide, {shifted, scalar(shifted, kRowsPerByte)});
  const Value rows =
      shifted - higher * kRowsPerByte + for_each_byte({0, kRowsPerByte, 2 * kRowsPerByte, 3 * kRowsPerByte});
  const auto looked_up = [&, numbers = frequencies.constant().value().numbers()](double (*function)(double)) {
    std::vector<double> table;
    for (int64_t row = 0; row < kBytes * kRowsPerByte; ++row) {
      const double position = std::ldexp(row % kRowsPerByte, static_cast<int>(8 * (row / kRowsPerByte)));
      for (const double frequency : numbers) table.push_back(function(position * frequency));
    }
    const TensorType type{frequencies.type(), {kBytes * kRowsPerByte, frequencies.size()}};
    return gather(builder.constant(Constant::of(type, table)), 0, rows);
  };
  Turn turn{looked_up([](double x) { return std::cos(x); }), looked_up([](double x) { return std::sin(x); })};
  turn = turn.rows(0, 2).then(turn.rows(2, 4));
  turn = turn.rows(0, 1).then(turn.rows(1, 2));
  const Value is_negative = reshape(positions, {1, 1, positions.size(), 1}) < 0;
  return {turn.cosines, turn.sines * select(is_negative, scalar(frequencies, -1), scalar(frequencies, 1))};
}

// Exports repeat the frequencies for each entry of the batch.
Value without_copies(Value frequencies) {
  if (frequencies.rank() == 0 || frequencies.dim(0) == 1) return frequencies;
  const Constant all = frequencies.constant().value();
  const std::vector<double> numbers = all.numbers();
  const bool repeats = std::equal(numbers.begin() + all.size() / all.shape()[0], numbers.end(), numbers.begin());
  return repeats ? frequencies.builder().constant(all.sliced(0, 0, 1)) : frequencies;
}

// The axes of `shape`, with those of the frequencies last. Nothing if positions and frequencies share one.
std::optional<Axes> positions_first(const Shape& shape, Value positions, Value frequencies) {
  if (positions.size() * frequencies.size() != element_count(shape)) return {};
  const Shape own = padded_to_rank(frequencies.shape(), std::ssize(shape));
  Axes order = axis_range(0, std::ssize(shape));
  std::stable_partition(order.begin(), order.end(), [&](int64_t axis) { return own[axis] == 1; });
  return order;
}

std::optional<Value> sines_of(Rewriter& rewriter, Value x, bool are_cosines) {
  constexpr int64_t kMostFrequencies = 256;
  if (rewriter.producer(x.id()) == nullptr) return {};
  const Op op = *rewriter.producer(x.id());
  if (const std::optional<AngleProduct> product = as_product(x)) {
    const AngleProduct source = at_source(*product);
    if (source.positions.type() != ElementType::int32) return {};
    const Value frequencies = without_copies(source.frequencies);
    const std::optional<Axes> order = positions_first(x.shape(), source.positions, frequencies);
    if (!order || frequencies.size() > kMostFrequencies) return {};
    const Turn turn = turn_of(source.positions, frequencies);
    return transpose(reshape(are_cosines ? turn.cosines : turn.sines, permuted(x.shape(), *order)), inverse(*order));
  }
  if (op.type != OpType::Concat && !has_trait(op.type, kRearranges)) return {};
  std::map<TensorId, std::optional<Value>> made;
  std::vector<Value> operands;
  for (const TensorId id : op.inputs) {
    if (!made.contains(id)) made.emplace(id, sines_of(rewriter, rewriter.value(id), are_cosines));
    const std::optional<Value> operand = made.at(id);
    if (!operand) return {};
    operands.push_back(*operand);
  }
  return rewriter.again(op, operands);
}

}  // namespace

std::optional<Value> look_up_sines(Rewriter& rewriter, const Op& op) {
  if (!is_one_of(op.type, {OpType::ElementWiseSin, OpType::ElementWiseCos})) return {};
  return sines_of(rewriter, rewriter.input(op, 0), op.type == OpType::ElementWiseCos);
}

}  // namespace hexglass
