#include "passes/speed/parts.h"

#include <algorithm>

#include "base/error.h"
#include "passes/speed/weights.h"
#include "program/movement.h"

namespace hexglass {
namespace {

// A Part in terms of a tensor's axes. Several of its own axes may run along one of the tensor's.
struct Box {
  // For each axis of the tensor, the first and the last index.
  Shape first, last;
  // For each axis of the Part: along which axis it runs, and by how much. The step is 0 where it stands still.
  Axes axes;
  Shape steps;

  int64_t extent(int64_t axis) const { return last[axis] - first[axis] + 1; }
  bool is_plain() const {
    Axes moving;
    for (size_t i = 0; i < axes.size(); ++i) {
      if (steps[i] > 1 || (steps[i] == 1 && std::ranges::count(moving, axes[i]) > 0)) return false;
      if (steps[i] == 1) moving.push_back(axes[i]);
    }
    return true;
  }
  // The Part that runs in the same way through a tensor in which the axes have these strides.
  Part with_strides(const Shape& extents, const Shape& strides, int64_t offset = 0) const {
    Part part{offset, extents, steps};
    for (size_t axis = 0; axis < first.size(); ++axis) part.offset += first[axis] * strides[axis];
    for (size_t i = 0; i < axes.size(); ++i) part.strides[i] = steps[i] == 0 ? 0 : steps[i] * strides[axes[i]];
    return part;
  }
};

// Nothing if one of the Part's axes runs over the end of one of the tensor's.
std::optional<Box> box_of(const Part& part, const Shape& shape) {
  const Shape strides = strides_of(shape);
  Box box{.axes = Axes(part.extents.size()), .steps = Shape(part.extents.size())};
  for (size_t axis = 0; axis < shape.size(); ++axis) box.first.push_back(part.offset / strides[axis] % shape[axis]);
  box.last = box.first;
  for (size_t i = 0; i < part.extents.size(); ++i) {
    if (part.extents[i] == 1 || part.strides[i] == 0) continue;
    const auto found = std::ranges::find_if(strides, [&](int64_t stride) { return stride <= part.strides[i]; });
    if (found == strides.end() || part.strides[i] % *found != 0) return std::nullopt;
    const int64_t axis = box.axes[i] = found - strides.begin();
    box.steps[i] = part.strides[i] / *found;
    box.last[axis] += (part.extents[i] - 1) * box.steps[i];
    if (box.last[axis] >= shape[axis]) return std::nullopt;
  }
  return box;
}

// The strides of an operand along the axes of the result that it broadcasts to.
Shape broadcast_strides(const Shape& operand, const Shape& shape) {
  const Shape own = padded_to_rank(operand, std::ssize(shape));
  Shape strides = strides_of(own);
  for (size_t axis = 0; axis < own.size(); ++axis) strides[axis] *= own[axis] == 1 ? 0 : 1;
  return strides;
}

// The elements of `operand` that meet `part` of a result of `shape` in an element-wise op.
std::optional<Part> operand_part(const Part& part, const Shape& shape, const Shape& operand) {
  if (element_count(operand) == element_count(shape)) return part;
  if (element_count(operand) == 1) return Part{0, part.extents, Shape(part.extents.size())};
  const std::optional<Box> box = box_of(part, shape);
  return box ? std::optional(box->with_strides(part.extents, broadcast_strides(operand, shape))) : std::nullopt;
}

std::optional<Part> before_op(const Op& op, Value x, const Place& place) {
  if (op.type == OpType::Reshape) return place.part;
  Shape shape = place.tensor.shape();
  const int64_t gathered = op.type == OpType::Gather ? std::get<int32_t>(op.params.at("axis")) : 0;
  if (op.type == OpType::Gather) {
    shape = x.shape();
    shape[gathered] = 1;
  }
  const std::optional<Box> box = box_of(place.part, shape);
  if (!box) return std::nullopt;
  Shape strides = strides_of(x.shape());
  int64_t offset = 0;
  if (op.type == OpType::Transpose) {
    strides = permuted(strides, op.integers("perm"));
  } else if (op.type == OpType::Tile) {
    if (!std::ranges::equal(x.shape(), shape, [](int64_t old, int64_t now) { return old == 1 || old == now; }))
      return std::nullopt;
    strides = broadcast_strides(x.shape(), shape);
  } else if (op.type == OpType::Gather) {
    const std::optional<Constant>& indices = x.builder().value(op.inputs[1]).constant();
    if (!indices || indices->size() != 1) return std::nullopt;
    offset = indices->integers()[0] * strides[gathered];
  } else {
    const Shape ranges = op.integers("ranges");
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      if (ranges[3 * axis + 2] < 0) return std::nullopt;
      offset += ranges[3 * axis] * strides[axis];
      strides[axis] *= ranges[3 * axis + 2];
    }
  }
  return box->with_strides(place.part.extents, strides, offset);
}

// An axis that stands still gets the extent 1.
Part without_repeats(Part part) {
  for (size_t i = 0; i < part.extents.size(); ++i) {
    if (part.strides[i] == 0) part.extents[i] = 1;
    if (part.extents[i] == 1) part.strides[i] = 0;
  }
  return part;
}

// A shape of `size` elements in which each of the Part's axes has one of its own.
Shape shape_around(const Part& part, int64_t size) {
  std::set<int64_t, std::greater<>> strides(part.strides.begin(), part.strides.end());
  strides.erase(0);
  strides.insert(1);
  Shape shape;
  for (const int64_t stride : strides) {
    require(size % stride == 0, "its elements lie unevenly");
    shape.push_back(std::exchange(size, stride) / stride);
  }
  return shape;
}

Value cut(Value x, int64_t axis, int64_t begin, int64_t end) {
  if (!x.constant() || end - begin == x.dim(axis)) return slice(x, axis, begin, end);
  std::optional<Encoding> encoding = x.encoding();
  if (encoding && encoding->axis >= 0) {
    require(encoding->axis == axis && encoding->block.empty(), "its constant has scales along another axis");
    encoding->scales = {encoding->scales.begin() + begin, encoding->scales.begin() + end};
    encoding->zero_points = {encoding->zero_points.begin() + begin, encoding->zero_points.begin() + end};
  }
  return x.builder().constant(x.constant()->sliced(axis, begin, end), encoding);
}

Value sliced(const Place& place) {
  Value x = place.tensor;
  std::optional<Box> box = box_of(place.part, x.shape());
  if (!box || !box->is_plain()) {
    const Shape shape = shape_around(place.part, x.size());
    box = box_of(place.part, shape);
    require(box && box->is_plain(), "its elements lie unevenly");
    x = reshape(x, shape);
  }
  for (int64_t axis = 0; axis < x.rank(); ++axis) x = cut(x, axis, box->first[axis], box->last[axis] + 1);
  // Its axes are now in the order of their strides.
  const Part& part = place.part;
  Axes order = axis_range(0, std::ssize(part.extents)), moving = order;
  std::erase_if(moving, [&](int64_t i) { return part.extents[i] == 1; });
  Axes sorted = moving;
  std::ranges::sort(sorted, std::greater(), [&](int64_t i) { return part.strides[i]; });
  for (size_t i = 0; i < moving.size(); ++i) order[moving[i]] = sorted[i];
  return transpose(reshape(x, permuted(part.extents, order)), inverse(order));
}

// The one axis of the Part that runs along `axis`, if it does so in single steps.
std::optional<int64_t> runner_along(const Box& box, int64_t axis) {
  std::optional<int64_t> found;
  for (int64_t i = 0; i < std::ssize(box.axes); ++i) {
    if (box.steps[i] == 0 || box.axes[i] != axis) continue;
    if (found || box.steps[i] != 1) return std::nullopt;
    found = i;
  }
  return found;
}

// Which blocks of `block` the Part consists of, if its last axes run through whole ones.
std::optional<Part> batch_of(Part part, const Shape& block) {
  const int64_t size = element_count(block), rank = std::ssize(part.extents) - std::ssize(block);
  const Part inner{
      0, {part.extents.begin() + rank, part.extents.end()}, {part.strides.begin() + rank, part.strides.end()}};
  part.extents.resize(rank);
  part.strides.resize(rank);
  if (inner.extents != block || !inner.is_all_of(size) || part.offset % size != 0) return std::nullopt;
  part.offset /= size;
  for (int64_t& stride : part.strides) {
    if (stride % size != 0) return std::nullopt;
    stride /= size;
  }
  return part;
}

}  // namespace

Part Part::along(int64_t axis, int64_t first, int64_t count, int64_t step) const {
  Part part = *this;
  part.offset += first * strides[axis];
  part.extents[axis] = count;
  part.strides[axis] *= step;
  return part;
}

bool Part::is_all_of(int64_t size) const {
  return element_count(extents) == size && without_repeats(*this) == without_repeats(whole(extents));
}

Place before_moving(Place place) {
  Builder& builder = place.tensor.builder();
  while (const Op* op = builder.producer(place.tensor.id())) {
    if (!has_trait(op->type, kRearranges) && op->type != OpType::Gather) break;
    const Value x = builder.value(op->inputs[0]);
    const std::optional<Part> part = x.encoding() == place.tensor.encoding() ? before_op(*op, x, place) : std::nullopt;
    if (!part) break;
    place = {x, *part};
  }
  return place;
}

std::optional<Part> before_transpose(const Op& op, const Place& place) {
  const Shape bounds = strides_of(place.tensor.shape());
  Part finer{place.part.offset};
  for (size_t i = 0; i < place.part.extents.size(); ++i) {
    int64_t extent = place.part.extents[i];
    const int64_t stride = place.part.strides[i];
    for (const int64_t bound : bounds) {
      if (bound <= stride || bound >= extent * stride || bound % stride != 0 || extent * stride % bound != 0) continue;
      finer.extents.push_back(extent * stride / bound);
      finer.strides.push_back(bound);
      extent = bound / stride;
    }
    finer.extents.push_back(extent);
    finer.strides.push_back(stride);
  }
  return before_op(op, place.tensor.builder().value(op.inputs[0]), {place.tensor, finer});
}

int64_t copies_among_heads(Value x) {
  if (x.rank() != kMaxRank) return 1;
  for (int64_t count = x.dim(1); count > 1; --count) {
    const Shape extents = {x.dim(0), x.dim(1) / count, count, x.dim(2), x.dim(3)};
    if (x.dim(1) % count == 0 && before_moving({x, Part::whole(extents)}).part.strides[2] == 0) return count;
  }
  return 1;
}

Value PartMaker::make(const Place& wanted) {
  Place place = before_moving(wanted);
  place.part = without_repeats(place.part);
  const std::pair key(place.tensor.id(), place.part);
  if (const auto known = made_.find(key); known != made_.end()) return known->second;
  const bool is_whole = element_count(place.part.extents) == place.tensor.size();
  const bool is_private = private_.contains(place.tensor.id()) && rewriter_.producer(place.tensor.id()) != nullptr;
  // What all heads share, such as a mask, stays as it is.
  const bool is_common = is_whole && place.part.extents[1] == 1;
  const std::optional<Value> result = is_private && !is_common ? computed(place) : std::nullopt;
  const Op* source = rewriter_.producer(place.tensor.id());
  if (!result && !is_whole &&
      (source != nullptr ? source->type != OpType::FullyConnected : place.tensor.constant().has_value()))
    sliced_elements_ += element_count(place.part.extents);
  return made_.emplace(key, result ? *result : sliced(place)).first->second;
}

std::optional<Value> PartMaker::computed(const Place& place) {
  const Part& part = place.part;
  // Ops work on the rows that they had, and a Transpose follows.
  if (const int64_t last = std::ssize(part.extents) - 1; part.strides[last - 1] == 1 && part.strides[last] > 1) {
    const Axes swap = axis_move(last + 1, last, last - 1);
    return transpose(make({place.tensor, part.permuted(swap)}), swap);
  }
  const Op op = *rewriter_.producer(place.tensor.id());
  const auto from = has_trait(op.type, kElementwise)    ? &PartMaker::from_operands
                    : op.type == OpType::Concat         ? &PartMaker::from_pieces
                    : op.type == OpType::FullyConnected ? &PartMaker::from_weights
                    : op.type == OpType::MatMul         ? &PartMaker::from_matrices
                                                        : &PartMaker::from_rows;
  const std::optional<Value> result = (this->*from)(op, place);
  if (result && element_count(part.extents) < place.tensor.size()) ++cuts_[op.type];
  return result;
}

std::optional<Value> PartMaker::from_operands(const Op& op, const Place& place) {
  std::vector<Value> operands = rewriter_.inputs_of(op);
  Shape shape(place.part.extents.size(), 1);
  for (Value& x : operands) {
    if (x.size() == 1 && x.rank() == 0) continue;
    const std::optional<Part> part = operand_part(place.part, place.tensor.shape(), x.shape());
    if (!part) return std::nullopt;
    x = make({x, *part});
    shape = broadcast(shape, x.shape());
  }
  return rewriter_.again(op, operands, place.tensor.tensor().with_shape(shape));
}

std::optional<Value> PartMaker::from_pieces(const Op& op, const Place& place) {
  const int64_t axis = std::get<uint32_t>(op.params.at("axis"));
  const std::optional<Box> box = box_of(place.part, place.tensor.shape());
  if (!box) return std::nullopt;
  const std::optional<int64_t> runner = runner_along(*box, axis);
  const bool joins_columns = runner == std::ssize(place.part.extents) - 1;
  const int64_t outer_width = joined_width_,
                width = std::max(outer_width, joins_columns ? place.part.extents.back() : 0);
  std::vector<Value> pieces;
  int64_t begin = 0;
  for (const Value& piece : rewriter_.inputs_of(op)) {
    Box own = *box;
    own.first[axis] = std::max<int64_t>(box->first[axis] - begin, 0);
    own.last[axis] = std::min(box->last[axis] - begin, piece.dim(axis) - 1);
    begin += piece.dim(axis);
    if (own.extent(axis) <= 0) continue;
    Shape extents = place.part.extents;
    if (own.extent(axis) < box->extent(axis)) {
      if (!runner) return std::nullopt;
      extents[*runner] = own.extent(axis);
    }
    if (piece.encoding() != place.tensor.encoding()) return std::nullopt;
    joined_width_ = width;
    pieces.push_back(expand(make({piece, own.with_strides(extents, strides_of(piece.shape()))}), extents));
    joined_width_ = outer_width;
  }
  if (pieces.size() == 1) return pieces[0];
  Op joining = op;
  joining.params["axis"] = unsigned_param(runner.value());
  return rewriter_.again(joining, pieces, place.tensor.tensor().with_shape(place.part.extents));
}

// For the ops that work on whole rows.
std::optional<Value> PartMaker::from_rows(const Op& op, const Place& place) {
  const Value y = place.tensor;
  const Shape& extents = place.part.extents;
  if (y.rank() == 0 || !batch_of(place.part, {y.dim(-1)})) return std::nullopt;
  std::vector<Value> inputs = rewriter_.inputs_of(op);
  Op same = op;
  if (op.type == OpType::Softmax) {
    same.params["axis"] = unsigned_param(std::ssize(extents) - 1);
  } else if (is_one_of(op.type, {OpType::LayerNorm, OpType::RmsNorm}) && op.integers("axes") == Axes{y.rank() - 1}) {
    same.params["axes"] = unsigned_list({std::ssize(extents) - 1});
  } else if (op.type != OpType::RotaryEmbedding || extents[0] != y.dim(0) || extents[2] != y.dim(2) ||
             (extents[2] > 1 && place.part.strides[2] != y.dim(3))) {
    return std::nullopt;
  }
  inputs[0] = expand(make({inputs[0], place.part}), extents);
  return rewriter_.again(same, inputs, y.tensor().with_shape(extents));
}

std::optional<Value> PartMaker::from_matrices(const Op& op, const Place& place) {
  const auto outer = [](Value x) { return Shape(x.shape().begin(), x.shape().end() - 2); };
  const Value y = place.tensor;
  const std::optional<Part> batch = batch_of(place.part, {y.dim(-2), y.dim(-1)});
  if (!batch || op.inputs.size() != 2) return std::nullopt;
  std::vector<Value> operands = rewriter_.inputs_of(op);
  for (Value& x : operands) {
    std::optional<Part> part = operand_part(*batch, outer(y), outer(x));
    if (!part) return std::nullopt;
    const int64_t rows = x.dim(-2), columns = x.dim(-1);
    part->offset *= rows * columns;
    for (int64_t& stride : part->strides) stride *= rows * columns;
    part->extents.insert(part->extents.end(), {rows, columns});
    part->strides.insert(part->strides.end(), {columns, 1});
    x = expand(make({x, *part}), part->extents);
  }
  return rewriter_.again(op, operands, y.tensor().with_shape(place.part.extents));
}

std::optional<Value> PartMaker::from_weights(const Op& op, const Place& place) {
  const Value y = place.tensor;
  const std::optional<Box> box = box_of(place.part, y.shape());
  if (!box || y.rank() != 2 || box->extent(0) != y.dim(0) || box->extent(1) == y.dim(1) ||
      box->extent(1) * y.dim(0) != element_count(place.part.extents))
    return std::nullopt;
  int64_t begin = box->first[1], end = box->last[1] + 1;
  // The halves that a rotation swaps come from one product.
  if (const int64_t width = joined_width_; width > 0 && begin / width == (end - 1) / width && y.dim(1) % width == 0) {
    begin -= begin % width;
    end = begin + width;
  }
  auto known = products_.find({y.id(), begin, end});
  if (known == products_.end()) {
    std::vector<Value> inputs = rewriter_.inputs_of(op);
    const std::span weights = std::span(inputs).subspan(1);
    const bool can_be_cut = std::ranges::all_of(weights, can_be_rearranged);
    for (Value& each : can_be_cut ? weights : std::span<Value>()) each = cut(each, 0, begin, end);
    const Value product = can_be_cut ? rewriter_.again(op, inputs, y.tensor().with_shape({y.dim(0), end - begin}))
                                     : slice(y, 1, begin, end);
    known = products_.emplace(std::tuple(y.id(), begin, end), product).first;
  }
  const Value columns = known->second;
  Box all = *box;
  all.first[1] -= begin;
  return sliced({columns, without_repeats(all.with_strides(place.part.extents, strides_of(columns.shape())))});
}

}  // namespace hexglass
