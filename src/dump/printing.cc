#include "dump/printing.h"

#include <fmt/ranges.h>

#include <cmath>

namespace hexglass::dump {
namespace {

std::string print_element(const Constant& element) {
  if (!is_float(element.type())) return fmt::to_string(element.integers()[0]);
  return fmt::to_string(static_cast<float>(element.numbers()[0]));
}

std::string print_axis(const Constant& value, int64_t axis, int64_t first, int64_t edge_items) {
  const Shape& shape = value.shape();
  const int64_t rank = std::ssize(shape);
  if (axis == rank) return print_element(value.part(first, 1));
  const int64_t stride = element_count(shape, axis + 1, rank);
  std::vector<std::string> items;
  for (int64_t index = 0; index < shape[axis]; ++index) {
    if (index == edge_items && shape[axis] - edge_items > edge_items) {
      items.emplace_back("...");
      index = shape[axis] - edge_items - 1;
    } else {
      items.push_back(print_axis(value, axis + 1, first + index * stride, edge_items));
    }
  }
  return fmt::format("[{}]", fmt::join(items, axis == rank - 1 ? ", " : ",\n" + std::string(axis + 1, ' ')));
}

}  // namespace

std::string print_values(const Constant& value, int64_t threshold, int64_t edge_items) {
  return print_axis(value, 0, 0, threshold != 0 && value.size() > threshold ? edge_items : INT64_MAX);
}

Statistics statistics_of(const Constant& value) {
  // In pieces, so that a large tensor is never held as doubles.
  constexpr int64_t kPiece = 1 << 16;
  Statistics result{NAN, NAN};
  for (int64_t first = 0; first < value.size(); first += kPiece) {
    for (const double number : value.part(first, std::min(kPiece, value.size() - first)).numbers()) {
      if (std::isfinite(number)) {
        result.minimum = std::fmin(result.minimum, number);
        result.maximum = std::fmax(result.maximum, number);
      } else {
        ++(std::isnan(number) ? result.nans : result.infinities);
      }
    }
  }
  return result;
}

}  // namespace hexglass::dump
