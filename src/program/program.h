#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/constant.h"
#include "base/origin.h"
#include "program/guards.h"
#include "program/op_type.h"
#include "program/sentinel.h"

namespace hexglass {

// A tensor's position in its Program.
using TensorId = int;

// Some HTP ops take five axes, but many of those then fail to compile or give wrong values. So only 3-D
// convolutions get more than four; elsewhere such a tensor exists only between Reshapes, which merge.
constexpr int64_t kMaxRank = 4;

// HTP lays out the last axis in runs of this many elements.
constexpr int64_t kVectorLength = 32;
// HTP cuts an image into tiles of this many lines and columns.
constexpr int64_t kTileSide = 8;

struct Tensor : TensorType {
  std::optional<Constant> constant;
  Origin origin;
};

// QNN is strict about a parameter's type, so each alternative is one of its types.
using Param = std::variant<bool, uint32_t, int32_t, float, Constant>;
using Params = std::map<std::string, Param>;

constexpr std::string_view kPackageSeparator = "::";

struct Op {
  OpType type;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  Params params;
  Origin origin;
  // "Package::Name", for OpType::Custom.
  std::string custom_name;

  std::string type_name() const { return type == OpType::Custom ? custom_name : format_as(type); }
  std::vector<int64_t> integers(const std::string& param) const {
    return std::get<Constant>(params.at(param)).integers();
  }
};

// The name of the private output that tells the host where the new rows of all caches end.
constexpr const char* kLastRowPort = "hexglass:last_row";

// For an output that is an input with more rows. Its tensor has only the new ones, and the host joins the two.
struct Continuation {
  // Its position among the inputs, which drop_unused() keeps up to date.
  size_t input;
  int64_t axis;
  // How many rows the tensor has.
  int64_t rows;
  // Whether they go where kLastRowPort says, as in updated_cache(), and not after all rows of the input.
  bool is_placed = false;
};

// An input or output of a program, under the name of its ONNX value.
struct Port {
  std::string name;
  TensorId tensor;
  // As ONNX has it. The tensor has the same elements, in the shape that port_shape() gives.
  Shape shape;
  // ONNX's wide integer type, where the tensor is int32 and the host converts.
  std::optional<ElementType> host_type;
  // Whether its readers take any number below FP16's range for minus infinity, as a Softmax does.
  bool is_mask = false;
  std::optional<Continuation> continues;
};

// `shape` with its leading axes merged until HTP can take it.
Shape port_shape(const Shape& shape);

// QNN ops in the order in which they run. Plain data, with no handle in it.
struct Program {
  // A deque, so that references stay valid while tensors are added.
  std::deque<Tensor> tensors;
  std::vector<Op> ops;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  GuardRecord guards;
  std::vector<Sentinel> sentinels;
  // Whether a tensor may overflow on its way to an output, so that the host must look for kOverflowMark there.
  bool may_overflow = false;
};

// "%3:float32[2,4] = Relu(%2:float32[2,4])"
std::string describe(const Program& program, const Op& op);

// Covers all that the compiled result depends on: ports, ops and the bytes of constants, but not origins.
Digest digest_of(const Program& program);

// The same program with constants of its own, so that it can outlive the host's weights.
Program self_contained(Program program);

// The axis of the output channels in the weights (input 1) of `op`; nothing for an op without weights.
std::optional<int64_t> weight_axis(const Op& op, int64_t weight_rank);

}  // namespace hexglass
