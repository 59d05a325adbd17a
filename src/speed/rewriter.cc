#include "speed/rewriter.h"

#include <algorithm>

namespace hexglass {

Rewriter::Rewriter(const Program& program, const SpeedSettings& settings) : settings_(settings) {
  for (const Op& op : program.ops) {
    for (const TensorId id : std::set(op.inputs.begin(), op.inputs.end())) ++readers_[id];
  }
  for (const Port& output : program.outputs) ++readers_[output.tensor];
}

bool Rewriter::apply(Program& program, const Accepts& accepts, const SpeedSettings& settings, Rule* rule) {
  Rewriter rewriter(program, settings);
  return apply_rule(program, accepts, [&](Builder& builder, const Op& op) -> std::vector<Value> {
    if (op.outputs.size() != 1 || op.inputs.empty()) return {};
    rewriter.builder_ = &builder;
    rewriter.origin_ = {op.origin.nodes.begin(), op.origin.nodes.end()};
    const std::optional<Value> result = rule(rewriter, op);
    if (!result) return {};
    rewriter.readers_[result->id()] += rewriter.readers(op.outputs[0]);
    return {*result};
  });
}

// A tensor within a replacement may have several, and counts as having two.
int Rewriter::readers(TensorId id) const { return readers_.contains(id) ? readers_.at(id) : 2; }

std::optional<Op> Rewriter::sole_source(Value x) const {
  const Op* op = builder_->producer(x.id());
  return op != nullptr && op->outputs.size() == 1 && readers(x.id()) == 1 ? std::optional(*op) : std::nullopt;
}

std::optional<Op> Rewriter::sole_source(Value x, std::string_view op_type) const {
  return x.made_by(op_type) != nullptr ? sole_source(x) : std::nullopt;
}

void Rewriter::absorb(const Op& op) {
  origin_.insert(op.origin.nodes.begin(), op.origin.nodes.end());
  builder_->set_origin({origin_.begin(), origin_.end()});
}

Value Rewriter::again(const Op& op, const std::vector<Value>& inputs, const std::optional<TensorType>& result) {
  std::set<NodeId> origin = origin_;
  origin.insert(op.origin.nodes.begin(), op.origin.nodes.end());
  builder_->set_origin({origin.begin(), origin.end()});
  const Value y = builder_->emit(op.type, inputs, result.value_or(output(op).tensor()), op.params);
  builder_->set_origin({origin_.begin(), origin_.end()});
  return y;
}

bool is_plain_convolution(const Rewriter& rewriter, const Op& op) {
  const auto is_constant = [&](TensorId id) { return rewriter.builder().value(id).constant().has_value(); };
  return op.type == "Conv2d" && std::get<uint32_t>(op.params.at("group")) == 1 &&
         std::ranges::all_of(std::span(op.inputs).subspan(1), is_constant);
}

bool is_pointwise(const Rewriter& rewriter, const Op& op) {
  return is_plain_convolution(rewriter, op) && element_count(rewriter.input(op, 1).shape(), 0, 2) == 1 &&
         op.integers("stride") == Shape{1, 1} && op.integers("pad_amount") == Shape(4, 0);
}

bool is_activation(const Rewriter& rewriter, const Op& op) {
  const auto is_scalar = [&](TensorId id) {
    const Value x = rewriter.builder().value(id);
    return x.constant() && x.size() == 1;
  };
  return is_elementwise(op) && rewriter.input(op, 0).shape() == rewriter.output(op).shape() &&
         std::ranges::all_of(std::span(op.inputs).subspan(1), is_scalar);
}

}  // namespace hexglass
