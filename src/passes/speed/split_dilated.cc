// before: Conv2d(960 channels, dilation 12)
// after:  the sum of three Conv2d ops, each on 320 of the channels
//
// The rows that one tile of the result needs must fit the on-chip memory together.
#include <algorithm>

#include "passes/speed/rules.h"
#include "passes/speed/weights.h"

namespace hexglass {

std::optional<Value> split_dilated(Rewriter& rewriter, const Op& op) {
  constexpr int64_t kLeastDilation = 4, kMostChannels = 320;
  if (!is_plain_convolution(rewriter, op) || std::ranges::min(op.integers("dilation")) < kLeastDilation) return {};
  const std::vector<Value> inputs = rewriter.inputs_of(op);
  const Value x = inputs[0], weights = inputs[1];
  const int64_t channels = x.dim(3), pieces = (channels + kMostChannels - 1) / kMostChannels;
  if (pieces == 1 || !is_float(x.type()) || !can_be_rearranged(weights)) return {};
  const int64_t width = ((channels + pieces - 1) / pieces + kVectorLength - 1) / kVectorLength * kVectorLength;
  std::optional<Value> sum;
  for (int64_t first = 0; first < channels; first += width) {
    const int64_t end = std::min(first + width, channels);
    std::vector<Value> own = {slice(x, 3, first, end),
                              rewriter.constant(weights.constant().value().sliced(2, first, end))};
    if (inputs.size() > 2 && !sum) own.push_back(inputs[2]);
    const Value part = rewriter.again(op, own);
    sum = sum ? *sum + part : part;
  }
  return sum;
}

}  // namespace hexglass
