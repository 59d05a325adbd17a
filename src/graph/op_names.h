#pragma once

#include <string>
#include <vector>

namespace hexglass {

// The op types of ONNX 1.24 and of ONNX Runtime 1.32, which has no way to list them for a plugin.
std::vector<std::string> published_op_types();

}  // namespace hexglass
