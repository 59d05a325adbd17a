// The QNN ops that Hexglass emits, under QNN's names, and what passes may assume of each.
#pragma once

#include <algorithm>
#include <array>
#include <initializer_list>
#include <string_view>

namespace hexglass {

enum OpTrait : unsigned {
  // Each element of the result depends only on the inputs at the same place.
  kElementwise = 1 << 0,
  // It only copies or converts elements.
  kComputesNothing = 1 << 1,
  // It has one input and one result, and puts the same elements into other places.
  kRearranges = 1 << 2,
  // Its results are elements of its first input.
  kPicksFromFirst = 1 << 3,
  // Its results are elements of any input, or zeros.
  kPicksFromAny = 1 << 4,
  // It sums products of its first input and its second, the weights.
  kHasWeights = 1 << 5,
  kConvolves2d = 1 << 6,
  kReduces = 1 << 7,
  // Its results lie within the range of its input.
  kAverages = 1 << 8,
  // It has no weights, and HTP computes it right on quantised tensors.
  kHasQuantizedKernel = 1 << 9,
  kCompares = 1 << 10,
  // Its results do not depend on the scale of its input, but for an epsilon.
  kNormalises = 1 << 11,
};

// Custom stands for any op of the user's packages. UpdateCache is none of QNN's: see cache_update.h.
#define HEXGLASS_OP_TYPES(ROW)                                                \
  ROW(Argmax, 0)                                                              \
  ROW(Argmin, 0)                                                              \
  ROW(Cast, kElementwise | kComputesNothing)                                  \
  ROW(Concat, kComputesNothing | kPicksFromAny | kHasQuantizedKernel)         \
  ROW(Conv2d, kConvolves2d | kHasWeights)                                     \
  ROW(Conv3d, kHasWeights)                                                    \
  ROW(Convert, kElementwise | kComputesNothing)                               \
  ROW(Custom, kHasQuantizedKernel)                                            \
  ROW(DepthToSpace, kPicksFromFirst)                                          \
  ROW(DepthWiseConv2d, kConvolves2d | kHasWeights)                            \
  ROW(Dequantize, 0)                                                          \
  ROW(ElementWiseAbs, kElementwise | kHasQuantizedKernel)                     \
  ROW(ElementWiseAdd, kElementwise | kHasQuantizedKernel)                     \
  ROW(ElementWiseAnd, kElementwise)                                           \
  ROW(ElementWiseAtan, kElementwise)                                          \
  ROW(ElementWiseCeil, kElementwise)                                          \
  ROW(ElementWiseCos, kElementwise)                                           \
  ROW(ElementWiseDivide, kElementwise | kHasQuantizedKernel)                  \
  ROW(ElementWiseEqual, kElementwise | kCompares)                             \
  ROW(ElementWiseExp, kElementwise | kHasQuantizedKernel)                     \
  ROW(ElementWiseFloor, kElementwise)                                         \
  ROW(ElementWiseGreater, kElementwise | kCompares)                           \
  ROW(ElementWiseGreaterEqual, kElementwise | kCompares)                      \
  ROW(ElementWiseLess, kElementwise | kCompares)                              \
  ROW(ElementWiseLessEqual, kElementwise | kCompares)                         \
  ROW(ElementWiseLog, kElementwise)                                           \
  ROW(ElementWiseMaximum, kElementwise | kPicksFromAny | kHasQuantizedKernel) \
  ROW(ElementWiseMinimum, kElementwise | kPicksFromAny | kHasQuantizedKernel) \
  ROW(ElementWiseMod, kElementwise)                                           \
  ROW(ElementWiseMultiply, kElementwise | kHasQuantizedKernel)                \
  ROW(ElementWiseNeg, kElementwise | kHasQuantizedKernel)                     \
  ROW(ElementWiseNeuron, kElementwise | kHasQuantizedKernel)                  \
  ROW(ElementWiseNot, kElementwise)                                           \
  ROW(ElementWiseNotEqual, kElementwise | kCompares)                          \
  ROW(ElementWiseOr, kElementwise)                                            \
  ROW(ElementWisePower, kElementwise)                                         \
  ROW(ElementWiseRound, kElementwise)                                         \
  ROW(ElementWiseRsqrt, kElementwise)                                         \
  ROW(ElementWiseSelect, kElementwise | kPicksFromAny | kHasQuantizedKernel)  \
  ROW(ElementWiseSign, kElementwise)                                          \
  ROW(ElementWiseSin, kElementwise)                                           \
  ROW(ElementWiseSquareRoot, kElementwise | kHasQuantizedKernel)              \
  ROW(ElementWiseSubtract, kElementwise | kHasQuantizedKernel)                \
  ROW(ElementWiseXor, kElementwise)                                           \
  ROW(Elu, kElementwise | kHasQuantizedKernel)                                \
  ROW(FullyConnected, kHasWeights)                                            \
  ROW(Gather, kPicksFromFirst)                                                \
  ROW(GatherElements, kPicksFromFirst)                                        \
  ROW(Gelu, kElementwise | kHasQuantizedKernel)                               \
  ROW(GridSample, 0)                                                          \
  ROW(GroupNorm, kNormalises)                                                 \
  ROW(HardSwish, kElementwise | kHasQuantizedKernel)                          \
  ROW(InstanceNorm, kNormalises)                                              \
  ROW(IsInf, 0)                                                               \
  ROW(IsNan, 0)                                                               \
  ROW(L2Norm, kNormalises)                                                    \
  ROW(LayerNorm, kNormalises | kHasQuantizedKernel)                           \
  ROW(Lrn, 0)                                                                 \
  ROW(MatMul, kHasWeights)                                                    \
  ROW(Pad, kComputesNothing | kPicksFromAny | kHasQuantizedKernel)            \
  ROW(PoolAvg2d, kAverages | kHasQuantizedKernel)                             \
  ROW(PoolMax2d, kPicksFromFirst)                                             \
  ROW(Prelu, kElementwise | kHasQuantizedKernel)                              \
  ROW(Quantize, kElementwise)                                                 \
  ROW(ReduceMax, kPicksFromFirst | kReduces)                                  \
  ROW(ReduceMean, kReduces | kAverages | kHasQuantizedKernel)                 \
  ROW(ReduceMin, kPicksFromFirst | kReduces)                                  \
  ROW(ReduceSum, kReduces | kHasQuantizedKernel)                              \
  ROW(Relu, kElementwise)                                                     \
  ROW(ReluMinMax, kElementwise)                                               \
  ROW(Reshape, kComputesNothing | kRearranges | kPicksFromFirst)              \
  ROW(ResizeBilinear, kAverages | kHasQuantizedKernel)                        \
  ROW(ResizeNearestNeighbor, kPicksFromAny | kHasQuantizedKernel)             \
  ROW(RmsNorm, kNormalises)                                                   \
  ROW(RoiAlign, 0)                                                            \
  ROW(RotaryEmbedding, 0)                                                     \
  ROW(ScatterElements, 0)                                                     \
  ROW(ScatterNd, 0)                                                           \
  ROW(Sigmoid, kElementwise | kHasQuantizedKernel)                            \
  ROW(Softmax, kHasQuantizedKernel)                                           \
  ROW(SpaceToDepth, kPicksFromFirst)                                          \
  ROW(Split, kComputesNothing | kPicksFromFirst)                              \
  ROW(StridedSlice, kComputesNothing | kRearranges | kPicksFromFirst)         \
  ROW(Tanh, kElementwise | kHasQuantizedKernel)                               \
  ROW(Tile, kComputesNothing | kRearranges | kPicksFromFirst)                 \
  ROW(TopK, 0)                                                                \
  ROW(Transpose, kComputesNothing | kRearranges | kPicksFromFirst)            \
  ROW(TransposeConv2d, kConvolves2d | kHasWeights)                            \
  ROW(TransposeConv3d, kHasWeights)                                           \
  ROW(UpdateCache, 0)

#define HEXGLASS_OP_ENUMERATOR(name, traits) name,
enum class OpType { HEXGLASS_OP_TYPES(HEXGLASS_OP_ENUMERATOR) };

struct OpTypeRow {
  const char* name;
  unsigned traits;
};
#define HEXGLASS_OP_ROW(name, traits) OpTypeRow{#name, traits},
inline constexpr std::array kOpTypeRows = {HEXGLASS_OP_TYPES(HEXGLASS_OP_ROW)};

inline const char* format_as(OpType type) { return kOpTypeRows[static_cast<size_t>(type)].name; }

inline bool has_trait(OpType type, OpTrait trait) {
  return (kOpTypeRows[static_cast<size_t>(type)].traits & trait) != 0;
}

inline bool is_one_of(OpType type, std::initializer_list<OpType> types) {
  return std::ranges::find(types, type) != types.end();
}

}  // namespace hexglass
