// Operators whose result has as many elements as pass a test. The model must declare that number, and the run fails if
// it is another.
#include <algorithm>

#include "lower/declared_shapes.h"
#include "lower/indexing.h"
#include "lower/ranking.h"
#include "lower/registry.h"

namespace hexglass {
namespace {

// Where the `count` true elements of `flags` are, in order.
Value true_positions(Value flags, int64_t count) {
  require(count > 0 && count <= flags.size(), "the model declares {} results from {} elements", count, flags.size());
  const Value ones = reshape(cast(flags, ElementType::int32), {1, flags.size()});
  return provided(reshape(best_positions(ones, 2, count), {count}),
                  matches(reduce(OpType::ReduceSum, ones, {1}), {count}));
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

// Whether the overlap of each box with `best`, over their union, exceeds the threshold. Boxes are [rows, boxes, 4], as
// two corners in order. Only ratios of lengths are formed, since areas in pixels outgrow FP16.
Value overlaps(Value boxes, Value best, double threshold) {
  const auto low = [](Value box) { return slice(box, 2, 0, 2); };
  const auto high = [](Value box) { return slice(box, 2, 2, 4); };
  const Value common = maximum(minimum(high(boxes), high(best)) - maximum(low(boxes), low(best)), scalar(boxes, 0));
  const auto share_of = [&](Value box) {
    return fold_axis(OpType::ElementWiseMultiply, common / maximum(high(box) - low(box), scalar(box, 1e-4)), 2);
  };
  const Value a = share_of(boxes), b = share_of(best);
  return predicate(OpType::ElementWiseGreater, {a * b * (1 + threshold), (a + b) * threshold});
}

// One box of every image and class at a time. HTP's own op takes equal scores in any order, and limits the boxes of an
// image and not of a class.
void lower_non_max_suppression(Lowering& op) {
  constexpr int64_t kMostSteps = 128;
  const auto setting = [&](size_t index, const char* what, double fallback) {
    return op.has_input(index) ? op.constant_input(index, what).numbers().at(0) : fallback;
  };
  const int64_t images = op.input(1).dim(0), classes = op.input(1).dim(1), count = op.input(1).dim(2);
  const auto most = static_cast<int64_t>(std::clamp<double>(setting(2, "limit", 0), 0, static_cast<double>(count)));
  require(most > 0 && most <= kMostSteps, "it keeps up to {} boxes of a class, and Hexglass takes 1 to {}", most,
          kMostSteps);
  const Value first = slice(op.input(0), 2, 0, 2), second = slice(op.input(0), 2, 2, 4);
  const Value corners = op.flag("center_point_box") ? concat({first - second * 0.5, first + second * 0.5}, 2)
                                                    : concat({minimum(first, second), maximum(first, second)}, 2);
  const Shape grid = {images * classes, count, 1};
  const Value boxes = reshape(tile(corners, {1, classes, 1}), {grid[0], count, 4});
  Value scores = reshape(op.input(1), grid);
  const Value gone = scalar(scores, -kLargestHalf), rows = positions(scores.builder(), grid, 0);

  std::vector<Value> picks, picked_scores;
  for (int64_t step = 0; step < most; ++step) {
    const Value pick = picks.emplace_back(arg_max(scores, 1));
    picked_scores.push_back(reduce(OpType::ReduceMax, scores, {1}));
    const Value best = gather(as_rows(boxes, 2), 0, reshape(rows * static_cast<double>(count) + pick, {grid[0], 1}));
    const Value is_pick = predicate(OpType::ElementWiseEqual, {pick, positions(scores.builder(), grid, 1)});
    scores =
        select(predicate(OpType::ElementWiseOr, {is_pick, overlaps(boxes, best, setting(3, "overlap threshold", 0))}),
               gone, scores);
  }
  const Value is_kept =
      concat(picked_scores, 1) > std::max(setting(4, "score threshold", -kLargestHalf), -kLargestHalf / 2);
  const int64_t results = op.output_shape().at(0);
  const Value kept = reshape(true_positions(is_kept, results), {results, 1});
  const Value row = kept / scalar(kept, static_cast<double>(most)), width = scalar(kept, static_cast<double>(classes));
  op.output(0,
            concat({row / width, modulo(row, width), gather(reshape(concat(picks, 1), {grid[0] * most}), 0, kept)}, 1));
}

}  // namespace

Operators filtering_operators() {
  const std::string declared = "The model must declare the size of the result.";
  return {
      {"Compress", lower_compress, declared},
      {"NonMaxSuppression", lower_non_max_suppression,
       declared + " The limit, of at most 128, and the thresholds must be constant."},
      {"NonZero", lower_non_zero, declared},
  };
}

}  // namespace hexglass
