// before: [1, 8, 8, C] -> Conv2d(3 by 3, dilation 12, pads 12)
// after:  Conv2d(1 by 1, the middle of that kernel)
#include <algorithm>

#include "passes/speed/rules.h"
#include "passes/speed/weights.h"

namespace hexglass {

std::optional<Value> crop_kernels(Rewriter& rewriter, const Op& op) {
  if (op.type != OpType::Conv2d || op.integers("stride") != Shape{1, 1}) return {};
  std::vector<Value> inputs = rewriter.inputs_of(op);
  const Value y = rewriter.output(op), old = inputs[1];
  if (!can_be_rearranged(old) || y.dim(1) * y.dim(2) == 1) return {};
  Constant kernel = old.constant().value();
  Shape pads = op.integers("pad_amount"), dilations = op.integers("dilation");
  for (const int64_t axis : {0, 1}) {
    // How many taps at one end meet only its padding.
    const auto idle_taps = [&](int64_t pad) {
      return pad < y.dim(axis + 1) ? 0 : std::min((pad - y.dim(axis + 1)) / dilations[axis] + 1, pad / dilations[axis]);
    };
    const int64_t front = idle_taps(pads[2 * axis]), back = idle_taps(pads[2 * axis + 1]);
    const int64_t taps = old.dim(axis) - front - back;
    pads[2 * axis] -= front * dilations[axis];
    pads[2 * axis + 1] -= back * dilations[axis];
    // HTP is wrong for a window that lies wholly in the padding.
    if (std::max(pads[2 * axis], pads[2 * axis + 1]) > (taps - 1) * dilations[axis]) return {};
    if (taps == 1) dilations[axis] = 1;
    if (taps < old.dim(axis)) kernel = kernel.sliced(axis, front, front + taps);
  }
  if (kernel.size() == old.size()) return {};
  inputs[1] = rewriter.constant(kernel, old.encoding());
  Op cropped = op;
  cropped.params["pad_amount"] = unsigned_pairs({pads[0], pads[2]}, {pads[1], pads[3]});
  cropped.params["dilation"] = unsigned_list(dilations);
  return rewriter.again(cropped, inputs);
}

}  // namespace hexglass
