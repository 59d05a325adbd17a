#include "runtime/ties.h"

#include <algorithm>
#include <cmath>

namespace hexglass {
namespace {

// Tells whether two of a tensor's numbers are too close for a right run to keep apart.
class Closeness {
 public:
  Closeness(const Decision& decision, const std::vector<double>& numbers) : counts_equals_(decision.follows_layer) {
    double energy = 0, count = 0;
    for (const double number : numbers) {
      // A mask says nothing of the others' size.
      if (!(std::abs(number) < kLargestHalf)) continue;
      energy += number * number;
      ++count;
    }
    // About twice the error of a result that just agrees.
    const double share = decision.is_quantized ? 0.3 : decision.follows_layer ? 0.06 : 0.002;
    noise_ = share * std::sqrt(energy / std::max(count, 1.0));
  }

  bool is_near(double a, double b) const { return a != b && std::abs(a - b) <= noise_ + 0x1p-9 * std::abs(a); }
  // Equal inputs stay equal, but equal results of a layer need not.
  bool ties(double a, double b) const { return is_near(a, b) || (a == b && counts_equals_); }

 private:
  double noise_ = 0;
  bool counts_equals_;
};

double share_of_rankings(const Decision& decision, const Constant& values, int64_t choices) {
  const Shape& shape = values.shape();
  const int64_t axis = (decision.axis + std::ssize(shape)) % std::ssize(shape), extent = shape[axis];
  const int64_t stride = element_count(shape, axis + 1, std::ssize(shape)), rows = values.size() / extent;
  const int64_t chosen = std::max<int64_t>(choices / rows, 1), ranked = std::min(chosen + 1, extent);
  const std::vector<double> numbers = values.numbers();
  const Closeness closeness(decision, numbers);
  int64_t tied = 0;
  std::vector<double> row(extent);
  for (int64_t index = 0; index < rows; ++index) {
    for (int64_t i = 0; i < extent; ++i) {
      const double number = numbers[(index / stride * extent + i) * stride + index % stride];
      row[i] = std::isnan(number) ? INFINITY : decision.takes_smallest ? number : -number;
    }
    std::ranges::partial_sort(row, row.begin() + ranked);
    for (int64_t rank = 0; rank + 1 < ranked; ++rank) tied += closeness.ties(row[rank], row[rank + 1]) ? 1 : 0;
  }
  return static_cast<double>(tied) / static_cast<double>(rows * chosen);
}

}  // namespace

double tied_share(const Decision& decision, const std::function<Constant(ValueId)>& value_of) {
  constexpr double kShareOfWindows = 0.1;
  if (decision.kind == Decision::Kind::window) return kShareOfWindows;
  const Constant first = value_of(decision.operands[0]);
  if (first.size() == 0) return 0;
  if (decision.kind == Decision::Kind::ranking)
    return share_of_rankings(decision, first, decision.positions != kAbsent ? value_of(decision.positions).size() : 0);

  std::vector<double> numbers = first.numbers(), others = {0};
  if (decision.operands.size() > 1) others = value_of(decision.operands[1]).numbers();
  if (others.size() > numbers.size()) numbers.swap(others);
  if (others.empty()) return 0;
  const Closeness closeness(decision, numbers);
  int64_t tied = 0;
  for (size_t i = 0; i < numbers.size(); ++i) {
    const bool rounds = decision.kind == Decision::Kind::rounding;
    const double other = rounds ? std::round(numbers[i] - decision.jump) + decision.jump : others[i % others.size()];
    tied += closeness.is_near(numbers[i], other) ? 1 : 0;
  }
  return static_cast<double>(tied) / static_cast<double>(numbers.size());
}

}  // namespace hexglass
