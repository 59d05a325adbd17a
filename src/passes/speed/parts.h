// Computes some of a tensor's elements, such as one head's, without computing the others.
#pragma once

#include "passes/rule.h"

namespace hexglass {

// The elements at offset + index · strides in a tensor's flat order, as a tensor of `extents`. Reshapes do not change
// it.
struct Part {
  int64_t offset = 0;
  Shape extents, strides;

  static Part whole(const Shape& shape) { return {0, shape, strides_of(shape)}; }
  // `count` places of one axis, every `step`th from `first` on.
  Part along(int64_t axis, int64_t first, int64_t count, int64_t step = 1) const;
  Part permuted(const Axes& order) const {
    return {offset, hexglass::permuted(extents, order), hexglass::permuted(strides, order)};
  }
  // Whether it is all of `size` elements, in their order.
  bool is_all_of(int64_t size) const;
  auto operator<=>(const Part&) const = default;  // NOLINT(modernize-use-nullptr): Clang 14 takes its 0 for a pointer.
};

struct Place {
  Value tensor;
  Part part;
};

// Where the elements were before the ops that only moved them. An axis along which they were repeated has the stride 0.
Place before_moving(Place place);

// The same for one Transpose. The Part gets more axes where one of its own runs over several of the tensor's.
std::optional<Part> before_transpose(const Op& op, const Place& place);

// How many neighbouring heads of `x`, which is [batch, heads, rows, columns], are copies of one.
int64_t copies_among_heads(Value x);

// Builds parts of the tensors that exist only for one op from parts of their operands, back to the columns of the
// products that they come from. Any other tensor is sliced. Parts are [batch, heads, rows, columns].
class PartMaker {
 public:
  // It builds anew only the tensors in `rebuilt`.
  explicit PartMaker(Rewriter& rewriter, std::set<TensorId> rebuilt = {})
      : rewriter_(rewriter), private_(std::move(rebuilt)) {}

  // An axis along which all elements are the same may come back with the extent 1. Refuses what it cannot slice.
  Value make(const Place& place);
  // How many ops of this type it has built for less than their whole result.
  int cuts_of(OpType op_type) const { return cuts_.contains(op_type) ? cuts_.at(op_type) : 0; }
  // How many it has sliced from constants, and from results other than a product's.
  int64_t sliced_elements() const { return sliced_elements_; }

 private:
  std::optional<Value> computed(const Place& place);
  std::optional<Value> from_operands(const Op& op, const Place& place);
  std::optional<Value> from_pieces(const Op& op, const Place& place);
  std::optional<Value> from_rows(const Op& op, const Place& place);
  std::optional<Value> from_matrices(const Op& op, const Place& place);
  std::optional<Value> from_weights(const Op& op, const Place& place);

  Rewriter& rewriter_;
  const std::set<TensorId> private_;
  std::map<std::pair<TensorId, Part>, Value> made_;
  // By a product's result, and the range of its columns.
  std::map<std::tuple<TensorId, int64_t, int64_t>, Value> products_;
  // The width of the rows that the parts under way are joined to; 0 if they are not.
  int64_t joined_width_ = 0;
  std::map<OpType, int> cuts_;
  int64_t sliced_elements_ = 0;
};

}  // namespace hexglass
