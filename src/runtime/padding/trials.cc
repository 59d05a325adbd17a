#include "runtime/padding/trials.h"

#include <algorithm>
#include <cmath>

#include "runtime/agreement.h"
#include "runtime/padding/boxes.h"
#include "runtime/padding/probes.h"

namespace hexglass {
namespace {

// In dB. Sound padding gives 130 in float32, or 89 after 30 layers, and unsound padding has given 44.
constexpr double kMinSqnrOfPadding = 70, kMinSqnrOfPaddedHalves = 55;

// The least that models use for a mask.
constexpr double kMasked = 1000;

// Whether as many lines as there were before have a masked score for each that the axis has gained.
bool masks_new_scores(const Shape& before, const Buffer<const void>& scores, int64_t axis, int64_t pieces) {
  const Shape& shape = scores.tensor.shape;
  const int64_t length = shape.at(axis), inner = element_count(shape, axis + 1, std::ssize(shape));
  if (length <= before[axis] || before[axis] == 0) return length == before[axis];
  const std::vector<double> numbers = numbers_in(scores);
  std::vector<int64_t> masked(numbers.size() / length);
  for (int64_t i = 0; i < std::ssize(numbers); ++i)
    masked[i / (length * inner) * inner + i % inner] += numbers[i] <= -kMasked ? 1 : 0;
  const auto hides_all = [&](int64_t count) { return count >= length - before[axis]; };
  return std::ranges::count_if(masked, hides_all) >= element_count(before) / before[axis] / pieces;
}

bool is_all_finite(const Buffer<const void>& tensor) {
  return !is_float(tensor.tensor.type) ||
         std::ranges::all_of(numbers_in(tensor), [](double number) { return std::isfinite(number); });
}

// Nothing if an extent has changed as no group's has.
std::optional<std::vector<int>> groups_followed(const Shape& plain, const Shape& padded, const Layout& layout) {
  if (plain.size() != padded.size()) return std::nullopt;
  std::vector<int> groups(plain.size(), kNoGroup);
  for (size_t axis = 0; axis < plain.size(); ++axis) {
    if (plain[axis] == padded[axis]) continue;
    const auto span = std::ranges::find_if(
        layout, [&](const Span& each) { return each.size == plain[axis] && each.padded == padded[axis]; });
    if (span == layout.end()) return std::nullopt;
    groups[axis] = static_cast<int>(span - layout.begin());
  }
  return groups;
}

}  // namespace

PaddingTrials::PaddingTrials(Witnessed witnessed, const Ports& ports, const Signature& signature,
                             const Weights& weights, Workshop& workshop)
    : witnessed_(std::move(witnessed)), weights_(weights), output_count_(ports.outputs.size()), ports_(ports) {
  const Region& own = witnessed_.region;
  const std::vector<GraphValue>& values = own.graph.values;
  for (const ValueId id : std::span(own.outputs).subspan(output_count_)) ports_.outputs.push_back(values[id].name);
  const std::vector<size_t> positions = positions_among(own.output_names(), ports_.outputs);
  for (const size_t index : positions) {
    output_values_.push_back(own.outputs[index]);
    output_types_.push_back(values[own.outputs[index]].type);
  }
  const bool has_halves = std::ranges::any_of(
      values, [](const GraphValue& value) { return value.producer != kAbsent && value.type == ElementType::float16; });
  min_sqnr_ = has_halves ? kMinSqnrOfPaddedHalves : kMinSqnrOfPadding;
  cpu_ = workshop.plain_cpu(own, ports_, signature, weights);
}

size_t PaddingTrials::position_of(ValueId output) const {
  return std::ranges::find(output_values_, output) - output_values_.begin();
}

Buffer<const void> PaddingTrials::value_in(const Sample& sample, ValueId id) const {
  const GraphValue& value = witnessed_.region.graph.values[id];
  if (value.producer != kAbsent) return sample.result(position_of(id));
  if (weights_.contains(value.name)) return weights_.at(value.name);
  return sample.input(positions_among(ports_.inputs, {value.name})[0]);
}

bool PaddingTrials::is_same(const Fitting& fitting, const std::vector<Sample>& pieces, size_t position,
                            const std::vector<int>& groups, const Sample& plain) const {
  Sample cut({}, output_types_, /*is_from_host=*/false);
  if (!fitting.cut(pieces, position, groups, cut)) return false;
  const HeldTensor &actual = cut.result(position), &expected = plain.result(position);
  const Tolerance tolerance{.min_sqnr = min_sqnr_,
                            .is_mask = witnessed_.region.graph.values[output_values_[position]].is_mask};
  return actual.tensor.shape == expected.tensor.shape &&
         compare_with_cpu({actual.tensor, actual.data}, {expected.tensor, expected.data}, tolerance).agrees();
}

bool PaddingTrials::keeps_padding_out(const Selection& selection, const Sample& plain,
                                      const std::vector<Sample>& pieces) const {
  const Sample& padded = pieces[0];
  const Buffer<const void> before = value_in(plain, selection.operand), after = value_in(padded, selection.operand);
  const Shape &plain_shape = before.tensor.shape, &padded_shape = after.tensor.shape;
  if (plain_shape == padded_shape) return true;
  if (plain_shape.size() != padded_shape.size()) return false;
  const auto counted = [&](int64_t axis) { return axis < 0 ? axis + std::ssize(plain_shape) : axis; };
  if (selection.softmax_axis)
    return masks_new_scores(plain_shape, after, counted(*selection.softmax_axis), std::ssize(pieces));
  if (const std::optional<int64_t> axis = selection.indexed_axis)
    return plain_shape[counted(*axis)] == padded_shape[counted(*axis)];
  if (selection.first_window_axis) {
    const int64_t first = counted(*selection.first_window_axis);
    return std::ranges::equal(std::span(plain_shape).subspan(first), std::span(padded_shape).subspan(first));
  }
  const int64_t plain_picks = element_count(value_in(plain, selection.result).tensor.shape),
                padded_picks = element_count(value_in(padded, selection.result).tensor.shape);
  if (plain_picks == 0) return padded_picks == 0;
  const int64_t new_rivals = element_count(padded_shape) - element_count(plain_shape) * padded_picks / plain_picks;
  if (new_rivals == 0) return true;
  const auto is_masked = [&](double number) { return (selection.takes_smallest ? number : -number) >= kMasked; };
  return new_rivals > 0 && is_float(after.tensor.type) &&
         std::ranges::count_if(numbers_in(after), is_masked) >= new_rivals;
}

bool PaddingTrials::accepts(const Log& log, const Sample::Inputs& inputs) try {
  Sample sample(inputs, output_types_, /*is_from_host=*/false);
  cpu_->run(log, sample);
  return true;
} catch (const Error&) {
  return false;
}

PaddingTrials::Outcome PaddingTrials::compare(const Log& log, Way& way, const Layout& layout,
                                              const Sample::Inputs& inputs) {
  const Fitting fitting(std::make_shared<Way>(way), layout, shapes_of(inputs));
  Sample plain(inputs, output_types_, /*is_from_host=*/false);
  std::vector<Sample> pieces;
  Outcome on_error = Outcome::inconclusive;
  try {
    cpu_->run(log, plain);
    on_error = Outcome::refused;
    Findings unused;
    pieces = fitting.run_pieces(log, *cpu_, plain, output_types_, unused);
  } catch (const Error&) {
    return on_error;
  }
  const auto followed = [&](size_t position) {
    return groups_followed(plain.result(position).tensor.shape, pieces[0].result(position).tensor.shape, layout);
  };
  std::vector<std::vector<int>> output_groups;
  for (size_t position = 0; position < output_count_; ++position) {
    const bool is_mask = witnessed_.region.graph.values[output_values_[position]].is_mask;
    if (!is_mask && !is_all_finite(plain.result(position))) return Outcome::inconclusive;
    // NaN in the padding would raise an alarm in every run.
    if (!is_mask && !is_all_finite(pieces[0].result(position))) return Outcome::different;
    const std::optional<std::vector<int>> groups =
        way.output_groups.empty() ? followed(position) : way.output_groups[position];
    if (!groups || (way.split_group() != kNoGroup && std::ranges::count(*groups, way.split_group()) != 1) ||
        !is_same(fitting, pieces, position, *groups, plain))
      return Outcome::different;
    output_groups.push_back(*groups);
  }
  for (const ValueId id : witnessed_.witnesses) {
    const std::optional<std::vector<int>> groups = followed(position_of(id));
    if (groups && !is_same(fitting, pieces, position_of(id), *groups, plain)) return Outcome::different;
  }
  for (const Selection& selection : witnessed_.selections) {
    if (!keeps_padding_out(selection, plain, pieces)) return Outcome::different;
  }
  way.output_groups = std::move(output_groups);
  way.output_types.assign(output_types_.begin(), output_types_.begin() + std::ssize(way.output_groups));
  return Outcome::same;
}

}  // namespace hexglass
