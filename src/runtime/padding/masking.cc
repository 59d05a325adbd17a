#include "runtime/padding/masking.h"

#include <algorithm>

#include "runtime/padding/boxes.h"
#include "runtime/padding/probes.h"

namespace hexglass {
namespace {

Hidden hidden_by_flags(const HeldTensor& input) {
  const std::vector<double> flags = numbers_in(input);
  const size_t length = input.tensor.shape.empty() ? 1 : input.tensor.shape.back();
  Hidden hidden;
  for (size_t start = 0; start < flags.size(); start += length) {
    const auto zeros = static_cast<size_t>(std::ranges::count(std::span(flags).subspan(start, length), 0.0));
    if (zeros > 0) (zeros == length ? hidden.whole_row : flags[start] == 0 ? hidden.start : hidden.later_part) = true;
  }
  return hidden;
}

}  // namespace

void find_masks(const Sample::Inputs& inputs, Way& way) {
  const Shape sizes = way.sizes_in(shapes_of(inputs)).value();
  for (const auto& [position, input] : inputs) {
    const std::vector<double> numbers = numbers_in(input);
    const auto ones = std::ranges::count(numbers, 1.0);
    if (ones > 0 && ones + std::ranges::count(numbers, 0.0) == std::ssize(numbers)) way.flag_inputs.insert(position);
    if (numbers.empty() || is_float(input.tensor.type) || input.tensor.shape.size() != 1) continue;
    for (size_t group = 0; group < sizes.size(); ++group) {
      if (way.groups[group].axes[0].axis > 0 && std::ranges::max(numbers) == static_cast<double>(sizes[group]))
        way.length_inputs[position] = group;
    }
  }
  // A mask has something to hide.
  if (way.flag_inputs.size() == inputs.size()) way.flag_inputs.clear();
}

Masking masking_in(const Sample::Inputs& inputs, const Way& way) {
  Masking masking;
  for (const size_t position : way.flag_inputs) masking[position] = hidden_by_flags(inputs.at(position));
  for (const auto& [position, group] : way.length_inputs) {
    const InputAxis& at = way.groups[group].axes[0];
    Hidden& hidden = masking[position] = {};
    for (const double length : numbers_in(inputs.at(position))) {
      if (length < static_cast<double>(inputs.at(at.position).tensor.shape[at.axis]))
        (length > 0 ? hidden.later_part : hidden.whole_row) = true;
    }
  }
  std::erase_if(masking, [](const auto& entry) { return entry.second == Hidden(); });
  return masking;
}

void hide_most(Sample::Inputs& probe, const Way& way, const Masking& masking) {
  for (const auto& [position, hidden] : masking) {
    const TensorType tensor = probe.at(position).tensor;
    const bool is_length = way.length_inputs.contains(position);
    const HeldTensor& mask = probe[position] = filled_tensor(tensor, is_length && !hidden.whole_row ? 1 : 0);
    if (is_length || hidden.whole_row || tensor.shape.empty()) continue;
    Shape column = tensor.shape, corner(column.size());
    corner.back() = hidden.start ? column.back() - 1 : 0;
    column.back() = std::min<int64_t>(column.back(), 1);
    copy_box(filled_tensor(tensor.with_shape(column), 1), {}, writable(mask), corner, column);
  }
}

}  // namespace hexglass
