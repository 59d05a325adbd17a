// before: Dequantize -> Transpose -> Conv2d(float weights) -> Transpose -> Relu -> Quantize
// after:  Transpose -> Conv2d(8-bit weights) -> Transpose
//
// Activations are made unsigned, since HTP's signed kernels are fewer and some are wrong.
#include "lower/quantized_form.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "lower/quantized_ops.h"
#include "program/link.h"
#include "program/requantize.h"

namespace hexglass {
namespace {

bool is_clamp(const Op& op) { return op.type == OpType::Relu || op.type == OpType::ReluMinMax; }

// Float factors in 16 bits, if they are so alike that this is as exact as FP16.
std::optional<Value> as_fine_factors(Value x) {
  constexpr double kWidestRatio = 64;
  if (!is_float(x.type()) || x.constant()->stored_form() != nullptr) return std::nullopt;
  const auto [least, most] = std::ranges::minmax(x.constant()->numbers());
  if (!(least > 0 && least < most && most <= kWidestRatio * least && most < kLargestHalf)) return std::nullopt;
  return requantized(x, covering({ElementType::uint16}, {0, most}));
}

// For each float tensor, the form in which all its readers need it in the end, if there is one. Rounding commutes with
// the ops that pick elements.
std::map<TensorId, std::optional<TensorType>> wanted_forms(const Program& program) {
  std::map<TensorId, std::optional<TensorType>> wanted;
  std::for_each(program.ops.rbegin(), program.ops.rend(), [&](const Op& op) {
    std::optional<TensorType> form;
    if (op.type == OpType::Quantize) form = as_unsigned(program.tensors[op.outputs[0]]).with_shape({});
    if ((has_trait(op.type, kPicksFromFirst) || has_trait(op.type, kPicksFromAny) || is_clamp(op)) &&
        op.outputs.size() == 1)
      form = wanted[op.outputs[0]];
    for (const TensorId input : op.inputs) {
      if (const auto [known, is_new] = wanted.emplace(input, form); known->second != form) known->second.reset();
    }
  });
  return wanted;
}

// What the results of a unit ask of a float tensor on the way to them.
struct Demand {
  // Beyond this, the results saturate.
  RealRange range{0, 0};
  double step = INFINITY;
};

std::map<TensorId, Demand> demands_of(const Program& program) {
  std::map<TensorId, Demand> demands;
  std::for_each(program.ops.rbegin(), program.ops.rend(), [&](const Op& op) {
    Demand own = demands[op.outputs[0]];
    const std::optional<Constant>& factors = program.tensors[op.inputs.back()].constant;
    const double least = op.type == OpType::ElementWiseMultiply && factors ? std::ranges::min(factors->numbers()) : 0;
    if (op.type == OpType::Quantize) {
      own = {real_range(program.tensors[op.outputs[0]]), step_of(program.tensors[op.outputs[0]])};
    } else if (least > 0) {
      own = {{own.range.low / least, own.range.high / least}, own.step / least};
    } else if (op.outputs.size() > 1 ||
               !(has_trait(op.type, kPicksFromFirst) || has_trait(op.type, kPicksFromAny) || is_clamp(op))) {
      own.range = {-INFINITY, INFINITY};
    }
    for (const TensorId input : op.inputs) {
      Demand& all = demands[input];
      all = {{std::min(all.range.low, own.range.low), std::max(all.range.high, own.range.high)},
             std::min(all.step, own.step)};
    }
  });
  return demands;
}

// An average stays in the range of its input, of which the results may need only a part.
TensorType form_of_average(Value x, const Demand& demand) {
  constexpr double kMostSteps = 8;
  TensorType form = as_unsigned(x.tensor(), 2);
  const auto [low, high] = real_range(form);
  const RealRange needed{std::max(low, demand.range.low), std::min(high, demand.range.high)};
  if (step_of(form) > demand.step && needed.low < needed.high) form = covering(form, needed);
  require(step_of(form) <= kMostSteps * demand.step,
          "it takes several steps on HTP, and the scale of its input is too coarse for those between");
  return form;
}

class Quantizer {
 public:
  Quantizer(const Program& source, Arithmetic chip)
      : source_(source),
        chip_(chip),
        result_{source.tensors, {}, source.inputs, source.outputs, source.guards},
        builder_(result_),
        wanted_(wanted_forms(source)),
        demands_(demands_of(source)) {}

  Program run(std::vector<std::string_view>& objecting_guards) && {
    for (const Op& op : source_.ops) {
      builder_.set_origin(op.origin.nodes);
      const std::vector<std::string_view>& fired = result_.guards.fired;
      const std::ptrdiff_t earlier = std::ssize(fired);
      try {
        const std::vector<Value> results = translate(op);
        for (size_t i = 0; i < results.size(); ++i) twins_.insert_or_assign(op.outputs[i], results[i]);
      } catch (const Unsupported&) {
        objecting_guards.assign(fired.begin() + earlier, fired.end());
        throw;
      }
    }
    for (Port& output : result_.outputs) {
      require(!is_float(source_.tensors[output.tensor].type), "its output '{}' is not quantised", output.name);
      output.tensor = twin(output.tensor).id();
    }
    drop_unused(result_);
    return std::move(result_);
  }

 private:
  // The quantised counterpart of a float tensor; a constant, or any other tensor, as it is.
  Value twin(TensorId id) {
    if (twins_.contains(id)) return twins_.at(id);
    const Tensor& tensor = source_.tensors[id];
    require(!is_float(tensor.type) || tensor.constant, "one of its inputs is not quantised");
    return builder_.value(id);
  }

  std::vector<Value> translate(const Op& op) {
    const Tensor& output = source_.tensors[op.outputs[0]];
    std::vector<Value> inputs;
    for (const TensorId id : op.inputs) inputs.push_back(twin(id));
    if (op.type == OpType::Dequantize) return {requantized(inputs[0], as_unsigned(source_.tensors[op.inputs[0]]))};
    if (op.type == OpType::Quantize) return {requantized(inputs[0], output)};
    const bool reads_float =
        std::ranges::any_of(op.inputs, [&](TensorId id) { return is_float(source_.tensors[id].type); });
    if (has_trait(op.type, kPicksFromFirst) || op.type == OpType::Argmax || op.type == OpType::Argmin ||
        (!reads_float && !is_float(output.type)))
      return move(op, inputs);
    if (is_clamp(op)) return {clamp(op, as_activation(inputs[0]))};
    require(is_float(output.type), "HTP has no quantised {} that is right", op.type);

    const std::optional<TensorType>& known = wanted_[op.outputs[0]];
    const TensorType wanted = (known ? *known : form_between_steps(op, inputs)).with_shape(output.shape);
    if (weight_axis(op, 2)) return {quantized_product(op, inputs, wanted, chip_)};
    for (Value& x : inputs) {
      if (op.type == OpType::ElementWiseMultiply) x = as_fine_factors(x).value_or(x);
      if (has_trait(op.type, kPicksFromAny) && is_float(x.type())) x = requantized(x, wanted);
    }
    return {quantized_op(op, inputs, wanted, chip_)};
  }

  // The model has no scale for a result in the middle of a lowering, so only ops that stay in their input's range can.
  TensorType form_between_steps(const Op& op, const std::vector<Value>& inputs) const {
    if (has_trait(op.type, kAverages)) return form_of_average(as_activation(inputs[0]), demands_.at(op.outputs[0]));
    std::vector<TensorType> forms;
    for (const Value& x : inputs) {
      if (!has_trait(op.type, kPicksFromAny) || x.type() == ElementType::boolean) continue;
      // Any encoding has a zero, and a lowest number for the border of a maximum.
      const std::optional<double> border = is_float(x.type()) ? uniform_value(x) : std::nullopt;
      if (border != 0 && border != -kLargestHalf) forms.push_back(as_activation(x).tensor().with_shape({}));
    }
    require(!forms.empty() && std::ranges::count(forms, forms[0]) == std::ssize(forms),
            "it takes several steps on HTP, and the model has no scale for those between");
    return forms[0];
  }

  std::vector<Value> move(const Op& op, std::vector<Value> inputs) {
    for (Value& x : inputs) x = as_activation(x);
    std::vector<TensorType> outputs;
    for (const TensorId id : op.outputs) {
      const Tensor& old = source_.tensors[id];
      require(!is_float(old.type) || inputs[0].encoding(), "one of its inputs is not quantised");
      outputs.push_back(is_float(old.type) ? inputs[0].tensor().with_shape(old.shape) : TensorType(old));
    }
    return builder_.emit_many(op.type, inputs, outputs, op.params, op.custom_name);
  }

  Value clamp(const Op& op, Value x) {
    // A bound at the end of FP16's range stands for none.
    const auto bound = [&](const char* name) {
      const double number = std::get<float>(op.params.at(name));
      return std::abs(number) < kLargestHalf ? number : number * INFINITY;
    };
    const double low = op.type == OpType::Relu ? 0 : bound("min_value");
    const double high = op.type == OpType::Relu ? INFINITY : bound("max_value");
    // Rounding and clamping commute.
    if (const std::optional<TensorType>& wanted = wanted_[op.outputs[0]]) x = requantized(x, *wanted);
    const auto [lowest, highest] = real_range(x.tensor());
    const double half_step = step_of(x.tensor()) / 2;
    if (lowest > low - half_step && highest < high + half_step) return x;
    if (!builder_.guard("quantized_clamp")) return builder_.emit(op.type, {x}, x.tensor(), op.params);
    const auto bounded = [&](OpType op_type, double limit) {
      const Value constant = builder_.constant(Constant::filled({ElementType::float32, {}}, limit));
      return builder_.emit(op_type, {x, requantized(constant, x.tensor())}, x.tensor());
    };
    if (lowest <= low - half_step) x = bounded(OpType::ElementWiseMaximum, low);
    return highest < high + half_step ? x : bounded(OpType::ElementWiseMinimum, high);
  }

  const Program& source_;
  Arithmetic chip_;
  Program result_;
  Builder builder_;
  std::map<TensorId, std::optional<TensorType>> wanted_;
  std::map<TensorId, Demand> demands_;
  std::map<TensorId, Value> twins_;
};

}  // namespace

Program quantized(const Program& source, Arithmetic chip, std::vector<std::string_view>& objecting_guards) {
  return Quantizer(source, chip).run(objecting_guards);
}

}  // namespace hexglass
