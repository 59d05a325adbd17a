// Running sums and products. HTP's CumulativeSum rounds at every element, so that a sum of ones stops at 4,096.
#include "lower/product.h"
#include "lower/registry.h"

namespace hexglass {
namespace {

// Each step combines every element with the one at twice the last distance, so it is rounded only log2(extent) times.
template <typename Numbers, typename Combine>
Numbers scanned(Numbers x, int64_t axis, int64_t extent, bool backwards, Combine combine) {
  for (int64_t distance = 1; distance < extent; distance *= 2) {
    const Numbers pairs = combine(slice(x, axis, 0, extent - distance), slice(x, axis, distance, extent));
    x = concat(backwards ? std::vector{pairs, slice(x, axis, extent - distance, extent)}
                         : std::vector{slice(x, axis, 0, distance), pairs},
               axis);
  }
  return x;
}

Value running_sum(Value x, int64_t axis, bool backwards) {
  return scanned(x, axis, x.dim(axis), backwards, std::plus());
}

Value running_product(Value x, int64_t axis, bool backwards) {
  return scanned(Factors(x), axis, x.dim(axis), backwards, std::multiplies()).value();
}

auto cumulative(Value (*scan)(Value, int64_t, bool), double neutral) {
  return [=](Lowering& op) {
    const Value x = op.input(0), chosen = reshape(op.input(1), {});
    const bool exclusive = op.flag("exclusive"), backwards = op.flag("reverse");
    const auto along = [&](int64_t axis) {
      if (!exclusive) return scan(x, axis, backwards);
      const int64_t first = backwards ? 1 : 0;
      return scan(slice(pad(x, axis, 1 - first, first, neutral), axis, first, first + x.dim(axis)), axis, backwards);
    };
    if (chosen.constant()) return op.output(0, along(normalized_axis(chosen.constant()->integers()[0], x.rank())));
    // There are few axes, so one that comes at run time picks among the results for all.
    const Value from_front = modulo(chosen, static_cast<double>(x.rank()));
    Value y = along(normalized_axis(0, x.rank()));
    for (int64_t axis = 1; axis < x.rank(); ++axis) y = select(from_front < static_cast<double>(axis), y, along(axis));
    op.output(0, y);
  };
}

}  // namespace

Operators cumulative_operators() {
  return {{"CumProd", cumulative(running_product, 1)}, {"CumSum", cumulative(running_sum, 0)}};
}

}  // namespace hexglass
