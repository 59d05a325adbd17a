// Operators whose result has as many elements as pass a test. The model must declare that number, and the run fails if
// it is another.
#include <algorithm>

#include "lower/declared_shapes.h"
#include "lower/ranking.h"
#include "lower/registry.h"

namespace hexglass {
namespace {

// Where the `count` true elements of `flags` are, in order.
Value true_positions(Value flags, int64_t count) {
  require(count > 0 && count <= flags.size(), "the model declares {} results from {} elements", count, flags.size());
  const Value ones = reshape(cast(flags, ElementType::int32), {1, flags.size()});
  return provided(reshape(best_positions(ones, 2, count), {count}), matches(reduce("ReduceSum", ones, {1}), {count}));
}

void lower_non_zero(Lowering& op) {
  const Value x = op.input(0);
  const int64_t count = op.output_shape().at(1);
  Value rest = reshape(true_positions(convert(x, ElementType::boolean), count), {1, count});
  std::vector<Value> coordinates;
  for (int64_t axis = x.rank() - 1; axis > 0; --axis) {
    const Value extent = scalar(rest, static_cast<double>(x.dim(axis)));
    coordinates.insert(coordinates.begin(), modulo(rest, extent));
    rest = rest / extent;
  }
  coordinates.insert(coordinates.begin(), rest);
  op.output(0, concat(coordinates, 0));
}

void lower_compress(Lowering& op) {
  constexpr int64_t kFlat = INT64_MAX;
  const int64_t named = op.integer("axis", kFlat);
  const Value x = named == kFlat ? reshape(op.input(0), {op.input(0).size()}) : op.input(0), condition = op.input(1);
  const int64_t axis = named == kFlat ? 0 : normalized_axis(named, x.rank());
  const Value flags = slice(condition, 0, 0, std::min(condition.size(), x.dim(axis)));
  op.output(0, gather(x, axis, true_positions(flags, op.output_shape().at(axis))));
}

void lower_non_max_suppression(Lowering& op) {
  const Value scores = op.input(1);
  Value boxes = op.input(0);
  const auto setting = [&](size_t index, const char* what, double fallback) {
    return op.has_input(index) ? op.constant_input(index, what).numbers().at(0) : fallback;
  };
  const auto most =
      static_cast<int64_t>(std::clamp<double>(setting(2, "limit", 0), 0, static_cast<double>(boxes.dim(1))));
  const Value first = slice(boxes, 2, 0, 2), second = slice(boxes, 2, 2, 4);
  boxes = op.flag("center_point_box") ? concat({first - second * 0.5, first + second * 0.5}, 2)
                                      : concat({minimum(first, second), maximum(first, second)}, 2);
  const Params params = {{"iou_threshold", static_cast<float>(setting(3, "overlap threshold", 0))},
                         {"score_threshold", static_cast<float>(setting(4, "score threshold", -kLargestHalf))},
                         {"max_boxes_selected", unsigned_param(most)}};
  const int64_t room = scores.dim(0) * scores.dim(1) * most, count = op.output_shape().at(0);
  require(count > 0 && count <= room, "the model declares {} results, and there can be {}", count, room);
  const std::vector<Value> results =
      boxes.builder().emit_many("NonMaxSuppression", {boxes, scores},
                                {{ElementType::int32, {room, 3}}, {ElementType::uint32, {boxes.dim(0)}}}, params);
  // Each image has its own part of the rows.
  const Value used = reshape(cast(results[1], ElementType::int32), {boxes.dim(0), 1});
  const Value is_used = predicate("ElementWiseLess", {positions(used.builder(), {room / boxes.dim(0)}, 0), used});
  op.output(0, gather(results[0], 0, true_positions(is_used, count)));
}

}  // namespace

Operators filtering_operators() {
  const std::string declared = "The model must declare the size of the result.";
  return {
      {"Compress", lower_compress, declared},
      {"NonMaxSuppression", lower_non_max_suppression, declared + " The limit and thresholds must be constant."},
      {"NonZero", lower_non_zero, declared},
  };
}

}  // namespace hexglass
