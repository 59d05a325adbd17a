#include "graph/shape_corrections.h"

#include <algorithm>
#include <set>

namespace hexglass {
namespace {

// One spatial axis of a pool.
struct PoolAxis {
  int64_t kernel, stride, dilation, before, after;

  int64_t reach() const { return (kernel - 1) * dilation + 1; }
};

class PoolGeometry {
 public:
  // Has no axes unless the node is a well-formed pool.
  explicit PoolGeometry(const Node& node) {
    static const std::set<std::string> kPools = {"AveragePool", "LpPool", "MaxPool", "QLinearAveragePool"};
    const auto* kernel = node.attribute<Shape>("kernel_shape");
    if (!kPools.contains(node.op_type) || kernel == nullptr) return;
    const auto flag = [&](const char* name) {
      const auto* given = node.attribute<int64_t>(name);
      return given != nullptr && *given != 0;
    };
    const auto list = [&](const char* name, size_t length, int64_t fallback) {
      const auto* given = node.attribute<Shape>(name);
      return given != nullptr && given->size() == length ? *given : Shape(length, fallback);
    };
    const auto* auto_pad = node.attribute<std::string>("auto_pad");
    const size_t rank = kernel->size();
    const Shape strides = list("strides", rank, 1), dilations = list("dilations", rank, 1);
    const Shape pads = auto_pad != nullptr && *auto_pad == "VALID" ? Shape(2 * rank) : list("pads", 2 * rank, 0);
    for (const Shape* numbers : {kernel, &strides, &dilations}) {
      if (std::ranges::any_of(*numbers, [](int64_t number) { return number < 1 || number > INT32_MAX; })) return;
    }
    if (!std::ranges::all_of(pads, fits_int32)) return;
    for (size_t i = 0; i < rank; ++i)
      axes_.push_back({(*kernel)[i], strides[i], dilations[i], pads[i], pads[rank + i]});
    is_same_ = auto_pad != nullptr && auto_pad->starts_with("SAME");
    rounds_up_ = flag("ceil_mode") && node.opset < 22;
    first_axis_ = flag("channels_last") ? 1 : 2;
  }

  // Before opset 22, inference counts a last window that starts in the padding, and the kernel does not.
  bool may_lose_a_window() const {
    return rounds_up_ && std::ranges::any_of(axes_, [&](const PoolAxis& axis) {
             return (is_same_ ? 0 : axis.after) + axis.stride > axis.reach();
           });
  }
  // With SAME, the kernel pads as if there were no dilation.
  bool pads_too_little() const {
    return is_same_ && std::ranges::any_of(axes_, [](const PoolAxis& axis) { return axis.reach() > axis.kernel; });
  }

  std::optional<Shape> output(Shape shape) const {
    if (pads_too_little() || shape.size() != axes_.size() + 2) return std::nullopt;
    for (size_t i = 0; i < axes_.size(); ++i) {
      const PoolAxis& axis = axes_[i];
      int64_t& extent = shape[first_axis_ + i];
      const int64_t room = extent + axis.before + axis.after - axis.reach();
      if (!is_same_ && room <= -axis.stride) return std::nullopt;
      const int64_t starts = (extent + (is_same_ ? 0 : axis.before) + axis.stride - 1) / axis.stride;
      extent = is_same_ ? starts : std::min(starts, (room + axis.stride - 1) / axis.stride + 1);
    }
    return shape;
  }

 private:
  std::vector<PoolAxis> axes_;
  bool is_same_ = false, rounds_up_ = false;
  size_t first_axis_ = 2;
};

std::optional<Shape> known_list(const Graph& graph, ValueId id) {
  if (id == kAbsent || !graph.values[id].constant) return std::nullopt;
  return graph.values[id].constant->integers();
}

// ONNX clamps an open end to the last element, and so infers an empty result for a Slice that goes backwards.
bool may_reverse_to_open_end(const Graph& graph, const Node& node) {
  if (node.op_type != "Slice" || !node.domain.empty()) return false;
  const std::optional<Shape> ends = known_list(graph, node.input(2));
  const Shape steps = known_list(graph, node.input(4)).value_or(Shape{});
  for (size_t i = 0; i < steps.size(); ++i) {
    if (steps[i] < 0 && (!ends || (i < ends->size() && is_open_end((*ends)[i])))) return true;
  }
  return false;
}

std::optional<Shape> sliced_shape(const Graph& graph, const Node& node, Shape shape) {
  const int64_t rank = std::ssize(shape);
  const std::optional<Shape> starts = known_list(graph, node.input(1)), ends = known_list(graph, node.input(2));
  const Shape steps = known_list(graph, node.input(4)).value();
  const std::optional<Axes> axes =
      node.input(3) == kAbsent ? axis_range(0, std::ssize(steps)) : known_list(graph, node.input(3));
  for (const auto* list : {&starts, &ends, &axes}) {
    if (!*list || (*list)->size() != steps.size()) return std::nullopt;
  }
  for (size_t i = 0; i < steps.size(); ++i) {
    const int64_t axis = (*axes)[i];
    if (axis < -rank || axis >= rank || steps[i] == 0) return std::nullopt;
    int64_t& extent = shape[axis < 0 ? axis + rank : axis];
    if (extent > 0) extent = SliceRange::within(extent, (*starts)[i], (*ends)[i], steps[i]).count();
  }
  return shape;
}

// Nothing if only a run can tell.
std::optional<Shape> real_shape(const Graph& graph, const Node& node) {
  const GraphValue& input = graph.values[node.input(0)];
  if (!input.is_static()) return std::nullopt;
  return node.op_type == "Slice" ? sliced_shape(graph, node, *input.shape) : PoolGeometry(node).output(*input.shape);
}

// Without a shape, the value keeps only its rank.
void set_shape(GraphValue& value, const std::optional<Shape>& shape) {
  value.is_misinferred = true;
  value.symbols.clear();
  if (shape) value.shape = shape;
  if (!shape && value.shape) std::ranges::fill(*value.shape, -1);
}

// These may share a unit with the node before them.
bool keeps_its_shape(const Node& node) {
  return node.op_type == "QuantizeLinear" ||
         (node.domain.empty() && (node.op_type == "Relu" || node.op_type == "Clip"));
}

}  // namespace

SliceRange SliceRange::within(int64_t extent, int64_t start, int64_t end, int64_t step) {
  const auto position = [&](int64_t index, int64_t lowest) {
    return std::clamp(index < 0 ? index + extent : index, lowest, step > 0 ? extent : extent - 1);
  };
  return {position(start, 0), step < 0 && is_open_end(end) ? -1 : position(end, step > 0 ? 0 : -1),
          std::clamp(step, -extent, extent)};
}

int64_t SliceRange::count() const { return std::max<int64_t>(0, (end - begin + step - (step > 0 ? 1 : -1)) / step); }

bool may_be_misinferred(const Graph& graph, const Node& node) {
  const PoolGeometry pool(node);
  return pool.may_lose_a_window() || pool.pads_too_little() || may_reverse_to_open_end(graph, node);
}

void correct_shapes(Graph& graph) {
  const auto is_misinferred = [&](ValueId id) { return id != kAbsent && graph.values[id].is_misinferred; };
  for (const Node& node : graph.nodes) {
    const bool follows_error =
        std::ranges::any_of(node.inputs, is_misinferred) || std::ranges::any_of(node.implicit_inputs, is_misinferred);
    std::optional<Shape> shape;
    if (may_be_misinferred(graph, node)) {
      shape = real_shape(graph, node);
      // A Slice with bounds that arrive at run time checks them against its declared shape.
      if (!follows_error && node.op_type == "Slice" && !shape && graph.values[node.input(0)].is_static()) continue;
    } else if (!follows_error) {
      continue;
    } else if (keeps_its_shape(node)) {
      shape = graph.values[node.input(0)].shape;
    }
    for (const ValueId output : node.outputs) {
      if (output != kAbsent && (follows_error || !shape || graph.values[output].shape != shape))
        set_shape(graph.values[output], shape);
    }
  }
}

}  // namespace hexglass
