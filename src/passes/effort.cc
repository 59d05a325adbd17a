// Mode 3 overlaps the work of the vector unit better with the products and their weights.
#include "passes/effort.h"

#include <algorithm>

namespace hexglass {
namespace {

struct Workload {
  double products = 0, products_in_one_tile = 0, float_kernels = 0, float_matrices = 0, other_elements = 0;
  int64_t narrowest_product = INT64_MAX;
  bool has_two_uneven_tiles = false;
};

Workload workload_of(const Program& program) {
  // With few rows, fetching a weight takes as long as this many products.
  constexpr double kProductsPerWeight = 16;
  constexpr int64_t kTileRows = 256;
  const auto size_of = [&](TensorId id) { return static_cast<double>(element_count(program.tensors[id].shape)); };
  Workload work;
  for (const Op& op : program.ops) {
    if (!is_one_of(op.type, {OpType::Reshape, OpType::Cast})) work.other_elements += size_of(op.outputs[0]);
    if (const Shape& shape = program.tensors[op.outputs[0]].shape; op.type == OpType::Softmax && shape.size() == 4)
      work.has_two_uneven_tiles |= shape[2] > kTileRows && shape[2] < 2 * kTileRows && shape[2] % kVectorLength != 0;
    const bool is_convolution = has_trait(op.type, kConvolves2d);
    if (!is_convolution && op.type != OpType::FullyConnected && op.type != OpType::MatMul) continue;
    const Tensor& weights = program.tensors[op.inputs[1]];
    const int64_t depth =
        is_convolution ? element_count(weights.shape, 0, 3) : program.tensors[op.inputs[0]].shape.back();
    const double products =
        std::max(size_of(op.outputs[0]) * static_cast<double>(depth), kProductsPerWeight * size_of(op.inputs[1]));
    work.products += products;
    if (const Shape& image = program.tensors[op.outputs[0]].shape;
        is_convolution && image[0] == 1 && std::max(image[1], image[2]) <= kTileSide)
      work.products_in_one_tile += products;
    if (op.type == OpType::FullyConnected) work.narrowest_product = std::min(work.narrowest_product, depth);
    double& float_weights = is_convolution ? work.float_kernels : work.float_matrices;
    if (weights.constant) (weights.encoding ? work.other_elements : float_weights) += size_of(op.inputs[1]);
  }
  return work;
}

}  // namespace

bool repays_higher_effort(const Program& program) {
  constexpr double kFewestProducts = 20e6, kMostKernelWeightsPerElement = 10, kMostMatrixWeightsPerElement = 6;
  constexpr int64_t kNarrow = 384;
  const Workload work = workload_of(program);
  // It makes such vision transformers 3 to 9% slower, at any depth.
  if (work.has_two_uneven_tiles && work.narrowest_product <= kNarrow) return false;
  // There it costs up to 3% as often as it gains.
  if (2 * work.products_in_one_tile > work.products) return false;
  const double fewest_elements =
      work.float_kernels / kMostKernelWeightsPerElement + work.float_matrices / kMostMatrixWeightsPerElement;
  return work.products >= kFewestProducts && work.other_elements >= fewest_elements;
}

}  // namespace hexglass
