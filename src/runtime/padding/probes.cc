#include "runtime/padding/probes.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "runtime/padding/boxes.h"

namespace hexglass {
namespace {

bool are_all_equal(const std::vector<double>& numbers) {
  return std::ranges::adjacent_find(numbers, std::not_equal_to()) == numbers.end();
}

HeldTensor tensor_of(const TensorType& tensor, const std::vector<double>& numbers) {
  const Bytes bytes = Constant::of(tensor, numbers).bytes();
  return HeldTensor::copy_of({tensor, bytes.view.data(), bytes.view.size()});
}

// Draws from the real values, which are sure to be valid, unless they are too alike to tell rows apart.
std::vector<double> drawn_like(std::vector<double> real, bool is_real_number, int64_t count, std::mt19937& random) {
  std::erase_if(real, [](double number) { return !std::isfinite(number); });
  const bool is_varied = !are_all_equal(real);
  const double only = real.empty() ? 0 : real[0];
  std::vector<double> numbers(count);
  for (double& number : numbers) {
    const double share = std::uniform_real_distribution()(random);
    number = is_varied ? real[random() % real.size()] : is_real_number ? 2 * share - 1 : std::round(share * only);
  }
  return numbers;
}

}  // namespace

InputShapes shapes_of(const Sample::Inputs& inputs) {
  InputShapes shapes;
  for (const auto& [position, input] : inputs) shapes[position] = input.tensor.shape;
  return shapes;
}

std::set<size_t> flag_inputs_among(const Sample::Inputs& inputs) {
  std::set<size_t> flags;
  for (const auto& [position, input] : inputs) {
    const std::vector<double> numbers = numbers_in(input);
    const auto ones = std::ranges::count(numbers, 1.0);
    if (ones > 0 && ones + std::ranges::count(numbers, 0.0) == std::ssize(numbers)) flags.insert(position);
  }
  return flags;
}

bool is_warm_up(const Sample::Inputs& inputs) {
  return std::ranges::all_of(inputs, [](const auto& input) { return are_all_equal(numbers_in(input.second)); });
}

Sample::Inputs probe_for(const Sample::Inputs& real, const Way& way, const Shape& sizes, double loudness) {
  const InputShapes real_shapes = shapes_of(real), shapes = way.resized(real_shapes, sizes);
  const Shape real_sizes = way.sizes_in(real_shapes).value();
  std::mt19937 random(element_count(sizes));
  Sample::Inputs probe;
  for (const auto& [position, input] : real) {
    const TensorType tensor = input.tensor.with_shape(shapes.at(position));
    const int64_t count = element_count(tensor.shape);
    const std::vector<double> numbers = numbers_in(input);
    // Some models take the length of each row, in place of a mask.
    std::optional<int64_t> length;
    for (size_t group = 0; group < sizes.size() && !numbers.empty(); ++group) {
      const bool is_length = !is_float(tensor.type) && tensor.shape.size() == 1 && way.groups[group].axes[0].axis > 0;
      if (is_length && std::ranges::max(numbers) == static_cast<double>(real_sizes[group])) length = sizes[group];
    }
    if (length) {
      probe[position] = filled_tensor(tensor, static_cast<double>(*length));
    } else if (way.flag_inputs.contains(position) || way.bias_inputs.contains(position)) {
      probe[position] = filled_tensor(tensor, way.bias_inputs.contains(position) ? 0 : 1);
    } else if (tensor.shape == input.tensor.shape) {
      probe[position] = input;
    } else {
      std::vector<double> drawn = drawn_like(numbers, is_float(tensor.type), count, random);
      for (double& number : drawn) number *= is_float(tensor.type) ? loudness : 1;
      probe[position] = tensor_of(tensor, drawn);
    }
  }
  return probe;
}

}  // namespace hexglass
