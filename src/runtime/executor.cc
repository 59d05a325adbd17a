#include "runtime/executor.h"

namespace hexglass {

std::vector<size_t> positions_among(const std::vector<std::string>& ports, const std::vector<std::string>& names) {
  std::map<std::string_view, size_t> by_name;
  for (size_t position = 0; position < ports.size(); ++position) by_name.emplace(ports[position], position);
  std::vector<size_t> positions;
  for (const std::string& name : names) {
    if (!by_name.contains(name)) fail("ONNX Runtime's fused node lacks the value '{}'.", name);
    positions.push_back(by_name[name]);
  }
  return positions;
}

}  // namespace hexglass
