// HTP computes every integer as int32. These go between that and the type in which ONNX stores it.
#pragma once

#include "program/builder.h"

namespace hexglass {

// How a program holds a tensor of an ONNX type that is not quantised.
TensorType plain_storage(ElementType type, Shape shape);

// Integers of any width in plain storage, as int32.
Value widened(Value stored);
// The reverse. Values outside an 8- or 16-bit type wrap around, as on the CPU.
Value narrowed(Value x, ElementType type);

}  // namespace hexglass
