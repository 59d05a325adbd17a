#pragma once

#include <filesystem>

#include <onnxruntime_cxx_api.h>

#include "graph/graph.h"

namespace hexglass {

// Node i of the result is node i of source.GetNodes(). Its constants are valid only during the current callback.
// `with_branches` fills in Node::steps.
Graph import_graph(const Ort::ConstGraph& source, bool with_branches);

// The type and shape of a tensor that ONNX Runtime holds.
TensorType tensor_type_of(const Ort::ConstValue& value);
// Its elements, for as long as ONNX Runtime keeps them.
Constant view_of(const Ort::ConstValue& value);

// The model's file and its external data, as far as ONNX Runtime knows them.
std::vector<std::filesystem::path> files_of(const Ort::ConstGraph& source);

}  // namespace hexglass
