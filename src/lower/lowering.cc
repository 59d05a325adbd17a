#include "lower/lowering.h"

#include <algorithm>

#include "program/storage.h"

namespace hexglass {
namespace {

// The type in which HTP computes with a value.
ElementType carrier_of(ElementType type) {
  if (is_small_integer(type) || is_wide_integer(type)) return ElementType::int32;
  require(element_size(type) > 0 && type != ElementType::float64 && type != ElementType::bfloat16,
          "it works on {}, a type that HTP does not have", type);
  return type;
}

TensorType storage_of(const GraphValue& value) {
  const TensorType plain = plain_storage(value.type, value.shape.value());
  return value.encoding ? TensorType{plain.type, plain.shape, value.encoding} : plain;
}

void check_fits_int32(const GraphValue& value, const Constant& constant) {
  for (const int64_t number : constant.integers()) {
    require(fits_int32(number) && (number >= 0 || value.type == ElementType::int64),
            "its constant '{}' holds {}, and HTP computes with 32-bit integers", value.name, number);
  }
}

}  // namespace

Lowering::Lowering(const Graph& graph, const Node& node, Builder& builder, bool is_quantized)
    : graph_(graph), node_(node), builder_(builder), is_quantized_(is_quantized) {}

const GraphValue& Lowering::input_info(size_t index) const {
  require(has_input(index), "its input {} is missing", index);
  return graph_.values[node_.input(index)];
}

const GraphValue& Lowering::output_info(size_t index) const {
  require(node_.output(index) != kAbsent, "its output {} is missing", index);
  return graph_.values[node_.output(index)];
}

Value Lowering::stored_input(size_t index) {
  const GraphValue& info = input_info(index);
  if (const auto known = stored_inputs_.find(node_.input(index)); known != stored_inputs_.end()) return known->second;

  const TensorType storage = storage_of(info);
  const bool is_empty = element_count(storage.shape) == 0;
  if (!info.constant) carrier_of(info.type);
  // Nothing can be done with an empty tensor but to leave it out, so it is no input of the program.
  const std::optional<Constant> constant = is_empty ? Constant::filled({info.type, storage.shape}, 0) : info.constant;
  const Value value = constant ? builder_.constant(*constant, storage.encoding)
                               : builder_.tensor(storage.with_shape(port_shape(storage.shape)));
  if (!constant) builder_.program().inputs.push_back({info.name, value.id(), storage.shape});
  return stored_inputs_.emplace(node_.input(index), is_wide_integer(info.type) ? value : reshape(value, storage.shape))
      .first->second;
}

Value Lowering::input(size_t index) {
  const GraphValue& info = input_info(index);
  if (const auto known = inputs_.find(node_.input(index)); known != inputs_.end()) return known->second;

  Value value = stored_input(index);
  if (info.constant && is_wide_integer(info.type)) check_fits_int32(info, *info.constant);
  if (carrier_of(value.type()) != value.type()) value = widened(reshape(value, port_shape(value.shape())));
  return inputs_.emplace(node_.input(index), reshape(value, info.shape.value())).first->second;
}

std::optional<Value> Lowering::optional_input(size_t index) {
  return has_input(index) ? std::optional(input(index)) : std::nullopt;
}

std::vector<Value> Lowering::inputs() {
  std::vector<Value> values;
  for (size_t index = 0; index < node_.inputs.size(); ++index) values.push_back(input(index));
  return values;
}

const Constant& Lowering::constant_input(size_t index, std::string_view what) const {
  const GraphValue& info = input_info(index);
  if (!info.constant) refuse("it gets its {} from '{}' at run time, and HTP needs a constant", what, info.name);
  return *info.constant;
}

template <typename T>
T Lowering::attribute(const std::string& name, const T& fallback) {
  read_.insert(name);
  const T* value = node_.attribute<T>(name);
  require(value != nullptr || !node_.attributes.contains(name), "its attribute '{}' is of an unexpected kind", name);
  return value != nullptr ? *value : fallback;
}

int64_t Lowering::integer(const std::string& name, int64_t fallback) { return attribute(name, fallback); }

double Lowering::real(const std::string& name, double fallback) { return attribute(name, fallback); }

std::string Lowering::text(const std::string& name, const std::string& fallback) { return attribute(name, fallback); }

std::vector<int64_t> Lowering::integers(const std::string& name, const std::vector<int64_t>& fallback) {
  return attribute(name, fallback);
}

std::vector<double> Lowering::reals(const std::string& name) { return attribute(name, std::vector<double>()); }

std::vector<std::string> Lowering::texts(const std::string& name) {
  return attribute(name, std::vector<std::string>());
}

Constant Lowering::tensor(const std::string& name, const Constant& fallback) { return attribute(name, fallback); }

const std::map<std::string, Attribute>& Lowering::all_attributes() {
  for (const auto& attribute : node_.attributes) read_.insert(attribute.first);
  return node_.attributes;
}

int64_t Lowering::axis(const std::string& name, int64_t fallback, int64_t rank) {
  return normalized_axis(integer(name, fallback), rank);
}

std::vector<int64_t> Lowering::integers_or_input(const std::string& name, size_t index) {
  return has_input(index) ? constant_input(index, name).integers() : integers(name);
}

bool Lowering::wants_output(size_t index) const {
  // A node that nothing reads is lowered all the same, so that it does not need the CPU.
  return node_.output(index) != kAbsent && (index == 0 || output_info(index).is_used());
}

const Shape& Lowering::output_shape(size_t index) const {
  const GraphValue& info = output_info(index);
  require(info.is_static(), "its output is {}, and HTP needs fixed shapes", info.describe());
  return info.shape.value();
}

ElementType Lowering::output_type(size_t index) const { return carrier_of(output_info(index).type); }

TensorType Lowering::stored_output(size_t index) const { return storage_of(output_info(index)); }

void Lowering::output(size_t index, Value value) {
  if (!wants_output(index)) return;
  const GraphValue& info = output_info(index);
  const TensorType declared{output_type(index), output_shape(index)};
  if (node_.is_fused && padded_to_rank(value.shape(), std::ssize(declared.shape)) == declared.shape)
    value = reshape(value, declared.shape);
  const bool is_stored = stored_output(index) == value.tensor();
  require(is_stored || declared == value.tensor(), "the model declares '{}' as {}, but its inputs give {}", info.name,
          info.describe(), format_as(value.tensor()));
  given_.insert(index);
  if (value.size() == 0) return;
  const Value merged = reshape(value, port_shape(value.shape()));
  const TensorId id = (is_stored ? merged : narrowed(merged, info.type)).id();
  builder_.program().outputs.push_back({info.name, id, value.shape()});
}

void Lowering::finish() const {
  for (const auto& attribute : node_.attributes) {
    require(read_.contains(attribute.first), "it sets the attribute '{}', which Hexglass does not implement",
            attribute.first);
  }
  for (size_t index = 0; index < node_.outputs.size(); ++index) {
    if (wants_output(index) && !given_.contains(index)) {
      refuse("its output {} ('{}') is used, and HTP does not compute that one", index, output_info(index).name);
    }
  }
}

int64_t normalized_axis(int64_t axis, int64_t rank) {
  require(axis >= -rank && axis < rank, "its axis {} is out of range for {} axes", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Axes normalized_axes(Axes axes, int64_t rank) {
  for (int64_t& axis : axes) axis = normalized_axis(axis, rank);
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return axes;
}

}  // namespace hexglass
