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

bool is_warm_up(const Sample::Inputs& inputs) {
  return std::ranges::all_of(inputs, [](const auto& input) { return are_all_equal(numbers_in(input.second)); });
}

Sample::Inputs probe_for(const Sample::Inputs& real, const Way& way, const Shape& sizes, double loudness) {
  const InputShapes shapes = way.resized(shapes_of(real), sizes);
  std::mt19937 random(element_count(sizes));
  Sample::Inputs probe;
  for (const auto& [position, input] : real) {
    const TensorType tensor = input.tensor.with_shape(shapes.at(position));
    const int64_t count = element_count(tensor.shape);
    if (way.length_inputs.contains(position)) {
      probe[position] = filled_tensor(tensor, static_cast<double>(sizes[way.length_inputs.at(position)]));
    } else if (way.flag_inputs.contains(position) || way.bias_inputs.contains(position)) {
      probe[position] = filled_tensor(tensor, way.bias_inputs.contains(position) ? 0 : 1);
    } else if (tensor.shape == input.tensor.shape) {
      probe[position] = input;
    } else {
      std::vector<double> drawn = drawn_like(numbers_in(input), is_float(tensor.type), count, random);
      for (double& number : drawn) number *= is_float(tensor.type) ? loudness : 1;
      probe[position] = tensor_of(tensor, drawn);
    }
  }
  return probe;
}

}  // namespace hexglass
