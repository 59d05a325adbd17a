// before: Conv2d(4 groups of 34 channels)
// after:  Conv2d(136 channels, with zeros between the groups)
//
// Groups are cheap only if each fills whole vectors of 32 channels. So neighbouring groups are joined until they do.
#include "base/error.h"
#include "passes/speed/rules.h"
#include "passes/speed/weights.h"

namespace hexglass {

std::optional<Value> dense_groups(Rewriter& rewriter, const Op& op) {
  constexpr int64_t kMostWeights = 1 << 20;
  if (op.type != OpType::Conv2d) return {};
  std::vector<Value> inputs = rewriter.inputs_of(op);
  const Value weights = inputs[1];
  const int64_t groups = std::get<uint32_t>(op.params.at("group"));
  const int64_t depth = weights.dim(2), filters = weights.dim(3), width = filters / groups;
  int64_t joined = 1;
  while (joined < groups &&
         (groups % joined != 0 || joined * depth % kVectorLength != 0 || joined * width % kVectorLength != 0))
    ++joined;
  if (joined == 1 || weights.size() * joined > kMostWeights || !can_be_rearranged(weights)) return {};

  const auto source = [=](int64_t run) -> std::optional<int64_t> {
    const int64_t group = run % groups, channel = run / groups % (joined * depth),
                  tap = run / groups / (joined * depth);
    if (channel / depth != group % joined) return std::nullopt;
    return (tap * depth + channel % depth) * filters + group * width;
  };
  inputs[1] = rearranged(weights, {weights.dim(0), weights.dim(1), joined * depth, filters}, width,
                         fmt::format("{} of {} groups", joined, groups), source);
  Params params = op.params;
  params["group"] = unsigned_param(groups / joined);
  return rewriter.emit(op.type, inputs, rewriter.output(op).tensor(), params);
}

}  // namespace hexglass
