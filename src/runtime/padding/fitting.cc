#include "runtime/padding/fitting.h"

#include <algorithm>
#include <limits>

#include "runtime/padding/boxes.h"

namespace hexglass {
namespace {

void take_larger(std::vector<float>& sizes, const std::vector<float>& others) {
  sizes.resize(std::max(sizes.size(), others.size()));
  for (size_t i = 0; i < others.size(); ++i) sizes[i] = std::max(sizes[i], others[i]);
}

}  // namespace

int64_t elements_in(const InputShapes& shapes) {
  int64_t count = 0;
  for (const auto& entry : shapes) count += element_count(entry.second);
  return count;
}

Fitting::Fitting(std::shared_ptr<const Way> way, Layout layout, InputShapes shapes)
    : way_(std::move(way)), layout_(std::move(layout)), shapes_(std::move(shapes)) {
  Shape sizes;
  for (const Span& span : layout_) sizes.push_back(span.padded);
  padded_shapes_ = way_->resized(shapes_, sizes);
  if (way_->split_group() == kNoGroup) return;
  const Span& rows = layout_[way_->split_group()];
  // The last piece overlaps the one before it, so there are no rows to invent.
  for (int64_t start = rows.padded; start < rows.size; start += rows.padded)
    starts_.push_back(std::min(start, rows.size - rows.padded));
}

int64_t Fitting::padded_elements() const { return elements_in(padded_shapes_) * std::ssize(starts_); }

HeldTensor Fitting::padded_input(const Buffer<const void>& input, size_t position, int64_t start) const {
  const TensorType tensor = input.tensor.with_shape(padded_shapes_.at(position));
  if (tensor.shape == input.tensor.shape) return {input};
  const double lowest = tensor.type == ElementType::float16 ? -kLargestHalf : std::numeric_limits<float>::lowest();
  HeldTensor result = filled_tensor(tensor, way_->bias_inputs.contains(position) ? lowest : 0);
  Shape extents = input.tensor.shape, from(extents.size()), to(extents.size());
  std::optional<std::pair<size_t, int64_t>> ones;
  for (size_t group = 0; group < layout_.size(); ++group) {
    const Span& span = layout_[group];
    for (const InputAxis& at : way_->groups[group].axes) {
      if (at.position != position) continue;
      extents[at.axis] = std::min(span.size, span.padded);
      from[at.axis] = span.padded < span.size ? start : 0;
      to[at.axis] = span.before;
      if (span.ones > 0) ones = {at.axis, span.ones};
    }
  }
  copy_box(input, from, writable(result), to, extents);
  if (ones) {
    to[ones->first] = std::exchange(extents[ones->first], ones->second);
    copy_box(filled_tensor(tensor.with_shape(extents), 1), {}, writable(result), to, extents);
  }
  return result;
}

std::vector<Sample> Fitting::run_pieces(const Log& log, Executor& executor, const Call& call,
                                        const std::vector<ElementType>& output_types, Findings& findings) const {
  std::vector<Sample> pieces;
  for (const int64_t start : starts_) {
    Sample::Inputs inputs;
    for (const auto& entry : shapes_) inputs[entry.first] = padded_input(call.input(entry.first), entry.first, start);
    const Findings found = executor.run(log, pieces.emplace_back(std::move(inputs), output_types, call.is_from_host()));
    if (!findings.alarm) findings.alarm = found.alarm;
    take_larger(findings.input_sizes, found.input_sizes);
    take_larger(findings.result_sizes, found.result_sizes);
  }
  return pieces;
}

bool Fitting::cut(const std::vector<Sample>& pieces, size_t position, const std::vector<int>& groups,
                  Call& call) const {
  Shape shape = pieces.front().result(position).tensor.shape, extents = shape, from(shape.size()), to(shape.size());
  if (shape.size() != groups.size()) return false;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (groups[axis] == kNoGroup) continue;
    const Span& span = layout_[groups[axis]];
    if (shape[axis] != span.padded) return false;
    shape[axis] = span.size;
    extents[axis] = std::min(span.size, span.padded);
    from[axis] = span.before;
  }
  const Buffer<void> place = call.output(position, shape);
  for (size_t piece = 0; piece < pieces.size(); ++piece) {
    const HeldTensor& result = pieces[piece].result(position);
    if (result.tensor.shape != pieces.front().result(position).tensor.shape) return false;
    for (size_t axis = 0; axis < shape.size(); ++axis) to[axis] = extents[axis] < shape[axis] ? starts_[piece] : 0;
    copy_box(result, from, place, to, extents);
  }
  return true;
}

Findings Fitting::run(const Log& log, Executor& executor, Call& call) const {
  Findings findings;
  // All pieces run before any result is written, since the host may have put one over an input.
  const std::vector<Sample> pieces = run_pieces(log, executor, call, way_->output_types, findings);
  for (size_t position = 0; position < way_->output_groups.size(); ++position) {
    if (!cut(pieces, position, way_->output_groups[position], call))
      fail("A padded run gives a result of another shape than its trial did. Set the option pad_shapes to 0.");
  }
  return findings;
}

}  // namespace hexglass
