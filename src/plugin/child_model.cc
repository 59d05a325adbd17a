#include "plugin/child_model.h"

#include <algorithm>
#include <set>

#include "base/error.h"

namespace hexglass {
namespace {

template <typename T>
Ort::OpAttr list_attribute(const std::string& name, const std::vector<T>& items, OrtOpAttrType type) {
  return {name.c_str(), items.data(), static_cast<int>(items.size()), type};
}

struct AttributeMaker {
  const std::string& name;

  Ort::OpAttr operator()(int64_t number) const { return list_attribute(name, std::vector{number}, ORT_OP_ATTR_INT); }
  Ort::OpAttr operator()(double number) const {
    return list_attribute(name, std::vector{static_cast<float>(number)}, ORT_OP_ATTR_FLOAT);
  }
  Ort::OpAttr operator()(const std::string& text) const {
    return {name.c_str(), text.c_str(), static_cast<int>(text.size()), ORT_OP_ATTR_STRING};
  }
  Ort::OpAttr operator()(const std::vector<int64_t>& numbers) const {
    return list_attribute(name, numbers, ORT_OP_ATTR_INTS);
  }
  Ort::OpAttr operator()(const std::vector<double>& numbers) const {
    return list_attribute(name, std::vector<float>(numbers.begin(), numbers.end()), ORT_OP_ATTR_FLOATS);
  }
  Ort::OpAttr operator()(const std::vector<std::string>& texts) const {
    std::vector<const char*> pointers;
    for (const std::string& text : texts) pointers.push_back(text.c_str());
    return list_attribute(name, pointers, ORT_OP_ATTR_STRINGS);
  }
  Ort::OpAttr operator()(const auto& /*other*/) const { fail("The attribute '{}' cannot be made again.", name); }
};

// With no `shape`, not even the rank is declared.
Ort::ValueInfo declaration(const GraphValue& value, const Shape* shape) {
  OrtTensorTypeAndShapeInfo* raw = nullptr;
  Ort::ThrowOnError(Ort::GetApi().CreateTensorTypeAndShapeInfo(&raw));
  const Ort::TensorTypeAndShapeInfo tensor(raw);
  Ort::ThrowOnError(Ort::GetApi().SetTensorElementType(raw, static_cast<ONNXTensorElementDataType>(value.type)));
  if (shape != nullptr) Ort::ThrowOnError(Ort::GetApi().SetDimensions(raw, shape->data(), shape->size()));
  return Ort::ValueInfo(value.name, Ort::TypeInfo::CreateTensorInfo(tensor.GetConst()).GetConst());
}

class ModelMaker {
 public:
  explicit ModelMaker(const Region& region) : region_(region) {}

  Ort::Graph make(const std::vector<Ort::ConstValue>& inputs, bool is_fixed) && {
    std::vector<Ort::ValueInfo> fed, results;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto [id, role] = region_.inputs[i];
      const GraphValue& value = region_.graph.values[id];
      Shape shape = inputs[i].GetTensorTypeAndShapeInfo().GetShape();
      if (is_fed(role, is_fixed)) {
        if (!is_fixed) shape.assign(shape.size(), -1);
        fed.push_back(declaration(value, &shape));
      } else {
        const std::span bytes(static_cast<const std::byte*>(inputs[i].GetTensorRawData()),
                              inputs[i].GetTensorSizeInBytes());
        add_initializer(value.name, {value.type, std::move(shape)}, bytes, role == Region::Role::weight);
      }
    }
    for (const Node& node : region_.graph.nodes) add_node(node);
    for (const ValueId id : region_.outputs) {
      const std::optional<Shape> shape = is_fixed ? shape_to_declare(region_, id) : std::nullopt;
      results.push_back(declaration(region_.graph.values[id], shape ? &*shape : nullptr));
    }
    if (is_fixed) declare_inner_values(results);
    graph_.SetInputs(fed);
    graph_.SetOutputs(results);
    return std::move(graph_);
  }

 private:
  // The editor declares a shape only for an input or an output, so these become outputs that no run asks for.
  void declare_inner_values(std::vector<Ort::ValueInfo>& results) const {
    for (const Node& node : region_.graph.nodes) {
      for (const ValueId id : node.outputs) {
        if (id == kAbsent || std::ranges::count(region_.outputs, id) > 0) continue;
        if (const std::optional<Shape> shape = shape_to_declare(region_, id))
          results.push_back(declaration(region_.graph.values[id], &*shape));
      }
    }
  }

  void add_initializer(const std::string& name, const TensorType& tensor, std::span<const std::byte> bytes,
                       bool outlives_model) {
    // Shape inference reads no borrowed memory, so the editor lends none to tensors smaller than this.
    constexpr size_t kFewestBorrowedBytes = 128;
    const bool is_borrowed = outlives_model && bytes.size() >= kFewestBorrowedBytes;
    const auto type = static_cast<ONNXTensorElementDataType>(tensor.type);
    const Shape& shape = tensor.shape;
    Ort::AllocatorWithDefaultOptions allocator;
    Ort::Value value = is_borrowed ? Ort::Value::CreateTensor(allocator.GetInfo(), const_cast<std::byte*>(bytes.data()),
                                                              bytes.size(), shape.data(), shape.size(), type)
                                   : Ort::Value::CreateTensor(allocator, shape.data(), shape.size(), type);
    if (!is_borrowed) std::ranges::copy(bytes, static_cast<std::byte*>(value.GetTensorMutableRawData()));
    graph_.AddInitializer(name, value, is_borrowed);
  }

  std::vector<std::string> names_of(const std::vector<ValueId>& values) const {
    std::vector<std::string> names;
    for (const ValueId id : values) names.push_back(id == kAbsent ? "" : region_.graph.values[id].name);
    return names;
  }

  void add_node(const Node& node) {
    std::vector<std::string> inputs = names_of(node.inputs);
    const std::vector<std::string> outputs = names_of(node.outputs);
    std::string op_type = node.op_type;
    std::vector<Ort::OpAttr> attributes;
    if (const Constant* fill = node.attribute<Constant>("value"); fill != nullptr && op_type == "ConstantOfShape") {
      op_type = "Expand";
      inputs.insert(inputs.begin(), outputs[0] + "/hexglass:fill");
      add_initializer(inputs[0], {fill->type(), {}}, fill->bytes().view, /*outlives_model=*/false);
    } else if (hides_its_shape(node)) {
      std::vector<std::string> halves;
      for (const std::string& half : {op_type.substr(0, op_type.find("OrEqual")), std::string("Equal")}) {
        halves.push_back(fmt::format("{}/hexglass:{}", outputs[0], half));
        Ort::Node made(half, "", halves.back(), inputs, {halves.back()});
        graph_.AddNode(made);
      }
      op_type = "Or";
      inputs = halves;
    } else {
      for (const auto& [name, value] : node.attributes) attributes.push_back(std::visit(AttributeMaker{name}, value));
    }
    // A node that is called after its output may share that name with another, which a model must not.
    const std::string name = names_.insert(node.name).second ? node.name : "";
    Ort::Node made(op_type, node.domain, name, inputs, outputs, attributes);
    graph_.AddNode(made);
  }

  const Region& region_;
  Ort::Graph graph_;
  std::set<std::string> names_;
};

}  // namespace

Opsets opsets_of(const Ort::ConstGraph& graph) {
  Opsets opsets;
  for (const Ort::OperatorSet& set : graph.GetOperatorSets()) opsets.emplace_back(set.domain, set.version);
  return opsets;
}

Ort::Model child_model(const Region& region, const Opsets& opsets, const std::vector<Ort::ConstValue>& inputs,
                       bool is_fixed) {
  Ort::Graph graph = ModelMaker(region).make(inputs, is_fixed);
  Ort::Model model(opsets);
  model.AddGraph(graph);
  return model;
}

}  // namespace hexglass
