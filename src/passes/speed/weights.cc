#include "passes/speed/weights.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"

namespace hexglass {
namespace {

template <typename Float>
void scale(const std::byte* from, std::byte* to, const Shape& blocks, const std::vector<float>& factors) {
  for (int64_t block = 0; block < blocks[0] * blocks[1]; ++block) {
    const float factor = factors[block % factors.size()];
    for (int64_t i = 0; i < blocks[2]; ++i, from += sizeof(Float), to += sizeof(Float)) {
      Float number;
      std::memcpy(&number, from, sizeof number);
      number = static_cast<Float>(static_cast<float>(number) * factor);
      std::memcpy(to, &number, sizeof number);
    }
  }
}

}  // namespace

Value scaled_weights(Value weights, int64_t axis, const std::vector<double>& factors) {
  const Shape blocks = {element_count(weights.shape(), 0, axis), weights.dim(axis),
                        element_count(weights.shape(), axis + 1, weights.rank())};
  const std::vector<float> narrow(factors.begin(), factors.end());
  const auto fill = [=, is_half = weights.type() == ElementType::float16](const std::byte* from, std::byte* to) {
    (is_half ? scale<Half> : scale<float>)(from, to, blocks, narrow);
  };
  const std::string recipe = fmt::format("scale {} by {}", axis, digest_of(std::as_bytes(std::span(narrow))));
  return weights.builder().constant(weights.constant().value().derived(weights.tensor(), recipe, fill));
}

Value rearranged(Value weights, const Shape& shape, int64_t length, const std::string& recipe,
                 const RunSource& source) {
  const std::optional<Encoding>& encoding = weights.encoding();
  const Constant zero = Constant::filled({weights.type(), {}}, encoding ? encoding->zero_points[0] : 0);
  const auto fill = [=, size = element_size(weights.type())](const std::byte* from, std::byte* to) {
    const Bytes element = zero.bytes();
    std::vector<std::byte> zeros;
    for (int64_t run = 0, runs = element_count(shape) / length; run < runs; ++run) {
      const std::optional<int64_t> first = source(run);
      while (!first && zeros.size() < length * size)
        zeros.insert(zeros.end(), element.view.begin(), element.view.end());
      std::memcpy(to + run * length * size, first ? from + *first * size : zeros.data(), length * size);
    }
  };
  const Constant result = weights.constant().value().derived(
      {weights.type(), shape}, fmt::format("{} to {} with {}", recipe, shape, zero.digest()), fill);
  return weights.builder().constant(result, encoding);
}

bool can_be_rearranged(Value weights) {
  const std::optional<Encoding>& encoding = weights.encoding();
  return weights.constant() && weights.constant()->stored_form() == nullptr && (!encoding || encoding->block.empty());
}

}  // namespace hexglass
