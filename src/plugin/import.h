#pragma once

#include <onnxruntime_cxx_api.h>

#include "session/model_builder.h"

namespace hexglass {

// What becomes of the branches of an If.
enum class Branches {
  ignored,
  // They fill in Node::steps. They are serialised as well, so that the If can be handed back to ONNX Runtime.
  lowered
};

// Node i of the result is node i of source.GetNodes(). Its constants are valid only during the current callback.
HostGraph import_graph(const Ort::ConstGraph& source, Branches branches);

// The type and shape of a tensor that ONNX Runtime holds.
TensorType tensor_type_of(const Ort::ConstValue& value);

}  // namespace hexglass
