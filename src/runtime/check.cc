#include "runtime/check.h"

#include <algorithm>

#include "base/weights.h"
#include "runtime/ties.h"

namespace hexglass {
namespace {

// So few nodes cannot gather as much rounding as a network does.
constexpr size_t kMostNodesOfShallowPiece = 50;
constexpr double kMinSqnrOfShallowPiece = 32;

}  // namespace

std::optional<Alarm> Expectation::fault_in(Call& call, double margin) const {
  for (const Output& output : outputs_) {
    if (!output.tolerance) continue;
    Tolerance tolerance = *output.tolerance;
    tolerance.min_sqnr += margin;
    const Buffer<void> actual = call.output(output.position, output.value.tensor.shape);
    const Agreement found =
        compare_with_cpu({actual.tensor, actual.data}, {output.value.tensor, output.value.data}, tolerance);
    if (!found.fault) continue;
    const std::string figure = found.sqnr_db ? fmt::format(" (the whole has {:.1f} dB)", *found.sqnr_db) : "";
    return Alarm{Alarm::Kind::failed_check,
                 fmt::format("the result '{}' of '{}' differs from the CPU's: {}{}", output.name, output.node,
                             *found.fault, figure),
                 output.node};
  }
  return std::nullopt;
}

void Expectation::copy_into(Call& call) const {
  for (const Output& output : outputs_) {
    const Buffer<void> place = call.output(output.position, output.value.tensor.shape);
    std::copy_n(static_cast<const std::byte*>(output.value.data), output.value.bytes,
                static_cast<std::byte*>(place.data));
  }
}

Checker::Checker(const Region& region, Ports ports) : reference_(reference_for(region)), ports_(std::move(ports)) {
  const Region& own = reference_.region;
  for (const ValueId id : std::span(own.outputs).subspan(region.outputs.size()))
    ports_.outputs.push_back(own.graph.values[id].name);
  output_types_.resize(ports_.outputs.size());
  const std::vector<size_t> positions = positions_among(ports_.outputs, own.output_names());
  for (size_t i = 0; i < positions.size(); ++i) output_types_[positions[i]] = own.graph.values[own.outputs[i]].type;
}

Expectation Checker::expect(const Log& log, Executor& cpu, const Sample::Inputs& inputs, const Weights& weights) const {
  Sample sample(inputs, output_types_, /*is_from_host=*/true);
  cpu.run(log, sample);
  const Graph& graph = reference_.region.graph;
  const auto value_of = [&](ValueId id) {
    const std::string& name = graph.values[id].name;
    const Buffer<const void> buffer = weights.contains(name) ? weights.at(name)
                                      : graph.values[id].producer == kAbsent
                                          ? inputs.at(positions_among(ports_.inputs, {name})[0])
                                          : sample.result(positions_among(ports_.outputs, {name})[0]);
    return view_of_onnx(buffer.tensor, buffer.data);
  };
  std::vector<double> shares;
  for (const Decision& decision : reference_.decisions) shares.push_back(tied_share(decision, value_of));

  Expectation expectation;
  const std::vector<size_t> positions = positions_among(ports_.outputs, reference_.region.output_names());
  for (size_t i = 0; i < reference_.outputs.size(); ++i) {
    const OutputTraits& traits = reference_.outputs[i];
    const GraphValue& value = graph.values[reference_.region.outputs[i]];
    const bool is_shallow = !traits.is_quantized && graph.nodes.size() <= kMostNodesOfShallowPiece;
    Tolerance tolerance{.min_sqnr = is_shallow ? kMinSqnrOfShallowPiece : default_min_sqnr(traits.is_quantized),
                        .step = traits.step,
                        .zero_point = traits.zero_point,
                        .is_mask = value.is_mask,
                        .needs_non_finite = true};
    bool is_judged = element_size(value.type) > 0;
    for (const size_t index : traits.decisions) {
      const Decision::Kind kind = reference_.decisions[index].kind;
      if (kind == Decision::Kind::rounding && traits.step > 0) continue;
      // A tie changes both of its sides.
      tolerance.free_share = std::max(tolerance.free_share, 2 * shares[index]);
      is_judged = is_judged && !(traits.is_spread && kind == Decision::Kind::ranking && shares[index] > 0);
    }
    expectation.outputs_.push_back({positions[i], value.name, graph.nodes[value.producer].name,
                                    sample.result(positions[i]), is_judged ? std::optional(tolerance) : std::nullopt});
  }
  return expectation;
}

}  // namespace hexglass
