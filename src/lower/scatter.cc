// Operators that write elements at given indices.
#include "lower/scatter.h"

#include "lower/indexing.h"
#include "lower/registry.h"

namespace hexglass {
namespace {

// Holds every update against every row. HTP scatters with neither maximum nor minimum, and adds integers as float32.
Value scatter_by_comparison(Value x, Value rows, Value updates, OpType op_type) {
  constexpr int64_t kMostPairs = 1 << 22;
  const int64_t count = rows.size();
  require(element_count(Shape{count, x.size()}) <= kMostPairs,
          "it reduces {} updates into {} elements, and HTP does that for at most {} pairs", count, x.size(),
          kMostPairs);
  const Shape grid = {count, x.dim(0), x.dim(1)};
  const Value hits =
      predicate(OpType::ElementWiseEqual, {reshape(rows, {count, 1, 1}), positions(x.builder(), grid, 1)});
  const Value old = reshape(x, {1, grid[1], grid[2]});
  const Value neutral = op_type == OpType::ElementWiseAdd        ? scalar(x, 0)
                        : op_type == OpType::ElementWiseMultiply ? scalar(x, 1)
                                                                 : old;
  const Value candidates = select(hits, reshape(updates, {count, 1, grid[2]}), neutral);
  return reshape(elementwise(op_type, {old, fold_axis(op_type, candidates, 0)}), x.shape());
}

void lower_scatter_nd(Lowering& op) {
  const Value x = op.input(0), tuples = op.input(1), updates = op.input(2);
  const std::string reduction = op.text("reduction", "none");
  if (updates.size() == 0) return op.output(0, x);
  const Value rows = row_numbers(tuples, x.shape(), 0);
  op.output(0, reshape(scatter_rows(as_rows(x, tuples.dim(-1)), rows, updates, reduction), x.shape()));
}

void lower_scatter_elements(Lowering& op) {
  const Value x = op.input(0), updates = op.input(2);
  const int64_t axis = op.axis("axis", 0, x.rank());
  const std::string reduction = op.text("reduction", "none");
  if (updates.size() == 0) return op.output(0, x);
  const Value indices = checked_indices(op.input(1), x.dim(axis));
  require(indices.shape() == updates.shape() && indices.rank() == x.rank(), "its indices {} do not suit its updates {}",
          indices.shape(), updates.shape());
  Shape whole = x.shape();
  whole[axis] = indices.dim(axis);
  if (reduction == "none" && whole == indices.shape() && x.rank() <= kMaxRank && x.type() != ElementType::boolean) {
    const Params params = {{"axis", unsigned_param(axis)}, {"reduction", 0U}};
    return op.output(0, op.emit(OpType::ScatterElements, {x, indices, updates}, x.tensor(), params));
  }
  const auto stride = [&](int64_t of) { return static_cast<double>(element_count(x.shape(), of + 1, x.rank())); };
  Value offsets = indices * stride(axis);
  for (int64_t other = 0; other < x.rank(); ++other) {
    require(indices.dim(other) <= whole[other], "its indices {} exceed its data {}", indices.shape(), x.shape());
    if (other != axis) offsets = offsets + positions(x.builder(), indices.shape(), other) * stride(other);
  }
  op.output(0, reshape(scatter_rows(as_rows(x, x.rank()), offsets, updates, reduction), x.shape()));
}

void lower_tensor_scatter(Lowering& op) {
  const Value cache = op.input(0), update = op.input(1);
  const int64_t axis = op.axis("axis", -2, cache.rank()), capacity = cache.dim(axis), length = update.dim(axis);
  const bool wraps = op.text("mode", "linear") == "circular";
  require(axis > 0 && length <= capacity, "its update {} does not suit its cache {}", update.shape(), cache.shape());
  const Shape grid = {cache.dim(0), element_count(cache.shape(), 1, axis), length};
  Value slots = positions(cache.builder(), grid, 2);
  if (op.has_input(2)) {
    const Value first = reshape(op.input(2), {grid[0], 1, 1});
    const auto size = static_cast<double>(capacity);
    slots = wraps ? modulo(first + slots, size) : checked_indices(first, capacity - length + 1) + slots;
  }
  const Value sequences = reshape(positions(cache.builder(), {grid[0] * grid[1]}, 0), {grid[0], grid[1], 1});
  const Value rows = sequences * static_cast<double>(capacity) + slots;
  op.output(0, reshape(scatter_rows(as_rows(cache, axis + 1), rows, update), cache.shape()));
}

}  // namespace

Value scatter_rows(Value x, Value rows, Value updates, const std::string& reduction) {
  if (x.type() == ElementType::boolean) {
    const Value numbers = scatter_rows(cast(x, ElementType::int32), rows, cast(updates, ElementType::int32), reduction);
    return convert(numbers, x.type());
  }
  updates = reshape(updates, {rows.size(), x.dim(1)});
  static const std::map<std::string, OpType> kOps = {{"add", OpType::ElementWiseAdd},
                                                     {"mul", OpType::ElementWiseMultiply},
                                                     {"max", OpType::ElementWiseMaximum},
                                                     {"min", OpType::ElementWiseMinimum}};
  static const std::map<std::string, uint32_t> kCodes = {{"none", 0}, {"add", 1}, {"mul", 2}};
  if (!kCodes.contains(reduction) || (reduction != "none" && !is_float(x.type()))) {
    require(kOps.contains(reduction), "its reduction '{}' is unknown", reduction);
    return scatter_by_comparison(x, rows, updates, kOps.at(reduction));
  }
  return x.builder().emit(OpType::ScatterNd, {x, reshape(rows, {rows.size(), 1}), updates}, x.tensor(),
                          {{"reduction", kCodes.at(reduction)}});
}

Operators scatter_operators() {
  constexpr const char* kLimit =
      "With `max`, `min` or a reduction of integers, updates times elements is at most 2^22.";
  return {
      {"Scatter", lower_scatter_elements},
      {"ScatterElements", lower_scatter_elements, kLimit},
      {"ScatterND", lower_scatter_nd, kLimit},
      {"TensorScatter", lower_tensor_scatter},
  };
}

}  // namespace hexglass
