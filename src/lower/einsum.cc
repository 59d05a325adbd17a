// Einsum, as a chain of matrix products.
#include <algorithm>
#include <cctype>

#include "lower/matrix.h"
#include "lower/registry.h"

namespace hexglass {
namespace {

// A letter is its character code. The axes of an ellipsis count back from -1, so they align as NumPy's broadcasting
// does.
using Labels = std::vector<int64_t>;

bool has_label(const Labels& labels, int64_t label) { return std::ranges::count(labels, label) > 0; }

Labels joined_labels(Labels first, const Labels& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Those of `labels` that are, or are not, among `others`.
Labels labels_among(Labels labels, const Labels& others, bool is_among = true) {
  std::erase_if(labels, [&](int64_t label) { return has_label(others, label) != is_among; });
  return labels;
}

int64_t letter_count(const std::string& term) {
  return std::ranges::count_if(term, [](unsigned char letter) { return std::isalpha(letter) != 0; });
}

Labels parse_term(const std::string& term, int64_t ellipsis_rank) {
  const size_t dots = term.find("...");
  const bool has_ellipsis = dots != std::string::npos;
  require(letter_count(term) + (has_ellipsis ? 3 : 0) == std::ssize(term) && ellipsis_rank >= 0,
          "its equation has the malformed term '{}'", term);
  if (!has_ellipsis) return {term.begin(), term.end()};
  const std::string before = term.substr(0, dots), after = term.substr(dots + 3);
  return joined_labels(joined_labels({before.begin(), before.end()}, axis_range(-ellipsis_rank, 0)),
                       {after.begin(), after.end()});
}

struct EinsumEquation {
  std::vector<Labels> inputs;
  Labels output;
};

EinsumEquation parse_equation(std::string text, const std::vector<Value>& operands) {
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  const std::string left = text.substr(0, arrow) + ",";
  require(std::ranges::count(left, ',') == std::ssize(operands), "its equation '{}' does not have {} operands", text,
          operands.size());
  EinsumEquation equation;
  Labels all;
  int64_t ellipsis_rank = 0;
  size_t begin = 0;
  for (const Value& operand : operands) {
    const std::string term = left.substr(begin, left.find(',', begin) - begin);
    begin += term.size() + 1;
    const int64_t unnamed = operand.rank() - letter_count(term);
    equation.inputs.push_back(parse_term(term, unnamed));
    require(std::ssize(equation.inputs.back()) == operand.rank(), "its term '{}' does not suit {}", term,
            operand.shape());
    ellipsis_rank = std::max(ellipsis_rank, unnamed);
    all = joined_labels(all, equation.inputs.back());
  }
  if (arrow != std::string::npos) {
    equation.output = parse_term(text.substr(arrow + 2), ellipsis_rank);
    return equation;
  }
  // Without an arrow: the ellipsis, then the letters that occur once, in order.
  equation.output = axis_range(-ellipsis_rank, 0);
  for (const int64_t label : all) {
    if (label > 0 && std::ranges::count(all, label) == 1) equation.output.push_back(label);
  }
  std::ranges::sort(equation.output);
  return equation;
}

// A tensor with a label for each axis.
struct Labelled {
  Value value;
  Labels labels;

  int64_t axis_of(int64_t label) const { return std::ranges::find(labels, label) - labels.begin(); }
  Shape extents(const Labels& some) const {
    Shape shape;
    for (const int64_t label : some) shape.push_back(has_label(labels, label) ? value.dim(axis_of(label)) : 1);
    return shape;
  }
  // With its axes in this order, and an axis of one element for each label that it lacks.
  Value arranged(const Labels& order) const {
    Axes permutation;
    for (const int64_t label : labels_among(order, labels)) permutation.push_back(axis_of(label));
    return reshape(transpose(value, permutation), extents(order));
  }
  Labelled summed_to(const Labels& kept) const {
    Axes axes;
    for (const int64_t label : labels_among(labels, kept, false)) axes.push_back(axis_of(label));
    const Labels left = labels_among(labels, kept);
    return {reshape(reduce(OpType::ReduceSum, value, axes), extents(left)), left};
  }
};

// Takes the diagonal wherever a label repeats.
Labelled without_repeats(const Labelled& x) {
  const int64_t rank = x.value.rank();
  for (int64_t second = 0; second < rank; ++second) {
    const int64_t label = x.labels[second], first = x.axis_of(label), extent = x.value.dim(first);
    if (first == second) continue;
    require(x.value.dim(second) == extent, "it takes the diagonal of axes of {} and {}", extent, x.value.dim(second));
    Axes order = labels_among(axis_range(0, rank), {first, second}, false);
    order.push_back(first);
    const Value squares = reshape(transpose(x.value, joined_labels(order, {second})),
                                  {x.value.size() / extent / extent, extent * extent});
    const Value diagonals = slice(squares, 1, 0, extent * extent, extent + 1);
    return without_repeats({reshape(diagonals, permuted(x.value.shape(), order)), permuted(x.labels, order)});
  }
  return x;
}

// An axis of one element broadcasts, which is the same as lacking its label.
Labelled without_unit_axes(Value x, const Labels& labels) {
  Axes kept = axis_range(0, x.rank());
  std::erase_if(kept, [&](int64_t axis) { return x.dim(axis) == 1; });
  Shape shape;
  Labels left;
  for (const int64_t axis : kept) {
    shape.push_back(x.dim(axis));
    left.push_back(labels[axis]);
  }
  return {reshape(x, shape), left};
}

// The product, summed over the labels that are not `needed` later.
Labelled contracted(Labelled a, Labelled b, const Labels& needed) {
  a = a.summed_to(joined_labels(needed, b.labels));
  b = b.summed_to(joined_labels(needed, a.labels));
  // Weights are fastest on the right.
  if (a.value.constant() && !b.value.constant()) std::swap(a, b);
  const Labels shared = labels_among(a.labels, b.labels);
  require(a.extents(shared) == b.extents(shared), "its operands {} and {} disagree on the size of an axis",
          a.value.shape(), b.value.shape());
  const Labels batch = labels_among(shared, needed), inner = labels_among(shared, needed, false);
  const Labels rows = labels_among(a.labels, shared, false), columns = labels_among(b.labels, shared, false);
  if (inner.empty()) {
    const Labels all = joined_labels(a.labels, columns);
    return {a.arranged(all) * b.arranged(all), all};
  }
  const auto as_matrices = [&](const Labelled& x, const Labels& down, const Labels& across) {
    Shape shape = {element_count(x.extents(down)), element_count(x.extents(across))};
    if (!batch.empty()) shape.insert(shape.begin(), element_count(x.extents(batch)));
    return reshape(x.arranged(joined_labels(batch, joined_labels(down, across))), shape);
  };
  const Labels leading = joined_labels(batch, rows);
  const Value product = matmul(as_matrices(a, rows, inner), as_matrices(b, inner, columns));
  return {reshape(product, joined_labels(a.extents(leading), b.extents(columns))), joined_labels(leading, columns)};
}

void lower_einsum(Lowering& op) {
  const std::vector<Value> operands = op.inputs();
  // A sum of no terms is zero.
  if (std::ranges::any_of(operands, [](Value operand) { return operand.size() == 0; })) {
    op.ignore({"equation"});
    return op.output(0, expand(scalar(operands[0], 0), op.output_shape()));
  }
  const EinsumEquation equation = parse_equation(op.text("equation", ""), operands);
  const auto term = [&](size_t i) { return without_repeats(without_unit_axes(operands[i], equation.inputs[i])); };
  Labelled result = term(0);
  for (size_t next = 1; next < operands.size(); ++next) {
    Labels needed = equation.output;
    for (size_t later = next + 1; later < operands.size(); ++later)
      needed = joined_labels(needed, equation.inputs[later]);
    result = contracted(result, term(next), needed);
  }
  op.output(0, result.summed_to(equation.output).arranged(equation.output));
}

}  // namespace

Operators einsum_operators() { return {{"Einsum", lower_einsum, "Integers as for MatMul."}}; }

}  // namespace hexglass
