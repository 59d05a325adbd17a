#include "runtime/watcher.h"

#include <algorithm>
#include <cmath>

namespace hexglass {
namespace {

std::vector<std::optional<size_t>> positions_of_edges(const std::vector<Watch::Edge>& edges,
                                                      const std::vector<qnn::Endpoint>& endpoints) {
  std::vector<std::optional<size_t>> positions;
  for (const Watch::Edge& edge : edges) {
    const auto found = std::ranges::find(endpoints, edge.name, &qnn::Endpoint::name);
    positions.push_back(found != endpoints.end() ? std::optional<size_t>(found - endpoints.begin()) : std::nullopt);
  }
  return positions;
}

// NaN if there is any.
double larger(double a, double b) { return std::isnan(a) || a > b ? a : b; }

Alarm overflow_in(const std::string& node) {
  return {Alarm::Kind::overflow, fmt::format("the values outgrow FP16 (65,504) in '{}' or before it", node), node};
}

Alarm alarm_of(const Watch::Spot& spot) {
  const auto beyond = [&](const char* what) {
    return Alarm{Alarm::Kind::domain, fmt::format("'{}' {}", spot.node, what), spot.node};
  };
  switch (spot.kind) {
    case Sentinel::Kind::logarithm: return beyond("gets a number that is too small for FP16, or not positive");
    case Sentinel::Kind::divisor: return beyond("divides by zero, or by a number that is too small for FP16");
    case Sentinel::Kind::root: return beyond("takes the root of a negative number");
    default: return overflow_in(spot.node);
  }
}

}  // namespace

Watcher::Watcher(Watch watch, const qnn::Endpoints& endpoints)
    : watch_(std::move(watch)),
      watched_inputs_(positions_of_edges(watch_.inputs, endpoints.inputs)),
      watched_outputs_(positions_of_edges(watch_.outputs, endpoints.outputs)) {
  for (size_t position = 0; position < endpoints.inputs.size(); ++position) {
    input_positions_.emplace(endpoints.inputs[position].name, position);
    if (endpoints.inputs[position].stored().type == ElementType::int32) integer_inputs_.push_back(position);
  }
}

void Watcher::look_at_inputs(const Reaches& reaches, Findings& findings) const {
  for (size_t i = 0; i < watched_inputs_.size(); ++i) {
    const std::optional<size_t>& position = watched_inputs_[i];
    if (!position) continue;
    const Watch::Edge& edge = watch_.inputs[i];
    const Reach& reach = reaches.inputs[*position];
    const double size = larger(reach.above, edge.is_mask && reach.below >= kLargestHalf ? 0 : reach.below);
    findings.input_sizes.push_back(static_cast<float>(size));
    if (size <= kLargestHalf || findings.alarm) continue;
    const bool is_finite = std::isfinite(size);
    const std::string what =
        is_finite ? fmt::format("a number of size {:g}, and FP16 ends at 65,504", size)
                  : fmt::format("{}, which the NPU does not keep", std::isnan(size) ? "NaN" : "an infinity");
    findings.alarm = {is_finite ? Alarm::Kind::out_of_range_input : Alarm::Kind::non_finite_input,
                      fmt::format("the input '{}' of '{}' holds {}", edge.name, edge.node, what), edge.node, edge.name};
  }
  // FP16 holds whole numbers up to this, so smaller ones are all alike.
  constexpr double kLargestExact = 2048;
  for (const size_t position : integer_inputs_) {
    const Reach& reach = reaches.inputs[position];
    findings.result_sizes.push_back(static_cast<float>(std::max({reach.above, reach.below, kLargestExact})));
  }
  if (findings.alarm || watch_.integers.steps.empty()) return;
  const std::optional<std::string> node = watch_.integers.doubtful_node([&](const std::string& name) {
    const auto found = input_positions_.find(name);
    const Reach reach = found != input_positions_.end() ? reaches.inputs[found->second] : Reach();
    return IntegerProof::Interval{-reach.below, reach.above};
  });
  if (node)
    findings.alarm = {Alarm::Kind::integer_overflow,
                      fmt::format("the integers of '{}' may outgrow the NPU's 32 bits", *node), *node};
}

void Watcher::look_at_results(const Reaches& reaches, std::span<const float> sentinels, Findings& findings) const {
  for (const Watch::Spot& spot : sentinels.empty() ? std::span<const Watch::Spot>() : watch_.sentinels) {
    const std::span<const float> numbers = sentinels.first(spot.count);
    sentinels = sentinels.subspan(spot.count);
    const float limit = limit_of(spot.kind);
    bool fires = false;
    if (spot.kind == Sentinel::Kind::overflow || spot.kind == Sentinel::Kind::positive_overflow) {
      const Reach reach = reach_of(ElementType::float32, numbers.data(), numbers.size());
      const double size = spot.kind == Sentinel::Kind::overflow ? larger(reach.above, reach.below) : reach.above;
      findings.result_sizes.push_back(static_cast<float>(size));
      fires = !(size < limit);
    } else {
      fires = std::ranges::any_of(numbers, [&](float number) { return !(number < limit); });
    }
    // A divisor of zero may be what is left of an overflow.
    const bool explains = findings.alarm && findings.alarm->kind == Alarm::Kind::domain && limit == kOverflowMark;
    if (fires && (!findings.alarm || explains)) findings.alarm = alarm_of(spot);
  }
  for (size_t i = 0; i < watched_outputs_.size(); ++i) {
    const std::optional<size_t>& position = watched_outputs_[i];
    if (!position) continue;
    const Reach& reach = reaches.outputs[*position];
    const double size = watch_.outputs[i].is_mask ? reach.above : larger(reach.above, reach.below);
    findings.result_sizes.push_back(static_cast<float>(size));
    const bool fits = watch_.may_overflow ? size < kOverflowMark : size <= kLargestHalf;
    if (!fits && !findings.alarm) findings.alarm = overflow_in(watch_.outputs[i].node);
  }
}

}  // namespace hexglass
