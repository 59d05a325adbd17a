#include "plugin/context_nodes.h"

#include "base/error.h"

namespace hexglass {

Ort::Node host_node_for(const ContextNode& node, const Ports& ports) {
  std::vector<Ort::OpAttr> attributes;
  for (const auto& [name, value] : node.attributes()) {
    if (const auto* number = std::get_if<int64_t>(&value)) {
      attributes.emplace_back(name.c_str(), number, 1, ORT_OP_ATTR_INT);
      continue;
    }
    const std::string_view text = std::get<Bytes>(value).text();
    if (text.size() > INT32_MAX)
      fail("The binary has {} bytes, and an ONNX file holds 2 GiB. Set ep.context_embed_mode to 0.", text.size());
    attributes.emplace_back(name.c_str(), text.data(), static_cast<int>(text.size()), ORT_OP_ATTR_STRING);
  }
  return {"EPContext", "com.microsoft", node.name, ports.inputs, ports.outputs, attributes};
}

}  // namespace hexglass
