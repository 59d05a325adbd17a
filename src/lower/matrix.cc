// Matrix products.
#include "lower/matrix.h"

#include <cmath>

#include "lower/named_activation.h"
#include "lower/registry.h"

namespace hexglass {
namespace {

Shape batch_of(Value x) { return {x.shape().begin(), x.shape().end() - 2}; }

Shape with_matrix(Shape batch, int64_t rows, int64_t columns) {
  batch.insert(batch.end(), {rows, columns});
  return batch;
}

// Against a weight matrix, FullyConnected on rank 2 is the fastest form.
Value fully_connected(Value a, Value weights, const std::optional<Value>& bias) {
  const int64_t depth = weights.dim(0), columns = weights.dim(1);
  std::vector<Value> inputs = {reshape(a, {element_count(a.shape(), 0, a.rank() - 1), depth}),
                               transpose(weights, {1, 0})};
  const bool is_row =
      bias && bias->constant() && bias->rank() > 0 && bias->size() == columns && bias->dim(-1) == columns;
  if (is_row) inputs.push_back(reshape(*bias, {columns}));
  const Value rows =
      a.builder().emit(OpType::FullyConnected, inputs, {a.type(), {inputs[0].dim(0), columns}}, {{"keep_dims", false}});
  const Value y = reshape(rows, with_matrix(batch_of(a), a.dim(-2), columns));
  return bias && !is_row ? y + *bias : y;
}

Value batched_product(Value a, Value b) {
  const Shape batch = broadcast(batch_of(a), batch_of(b));
  const int64_t rows = a.dim(-2), depth = a.dim(-1), columns = b.dim(-1);
  Shape kept = batch;
  // Rank 5 validates, and then fails to compile or gives wrong values.
  if (batch.size() > 2) {
    kept = {element_count(batch)};
    const auto flattened = [&](Value x, int64_t height, int64_t width) {
      const int64_t count = element_count(batch_of(x));
      if (count != 1 && count != kept[0]) x = expand(x, with_matrix(batch, height, width));
      return reshape(x, {count == 1 ? 1 : kept[0], height, width});
    };
    a = flattened(a, rows, depth);
    b = flattened(b, depth, columns);
  }
  const Value y = a.builder().emit(OpType::MatMul, {a, b}, {a.type(), with_matrix(kept, rows, columns)},
                                   {{"transpose_in0", false}, {"transpose_in1", false}});
  return reshape(y, with_matrix(batch, rows, columns));
}

// HTP's own products round or requantise, so every term is held, and summed in int32.
Value exact_product(Value a, Value b) {
  constexpr int64_t kMostTerms = 1 << 22;
  const Shape shape = with_matrix(broadcast(batch_of(a), batch_of(b)), a.dim(-2), b.dim(-1));
  require(element_count(Shape{element_count(shape), a.dim(-1)}) <= kMostTerms,
          "it multiplies the integer matrices {} and {}, and HTP does that exactly only up to {} multiplications",
          a.shape(), b.shape(), kMostTerms);
  Shape left = a.shape(), right = b.shape();
  left.push_back(1);
  right.insert(right.end() - 2, 1);
  const Value terms = reshape(a, left) * reshape(b, right);
  return reshape(reduce(OpType::ReduceSum, terms, {terms.rank() - 2}), shape);
}

Value matrix_product(Value a, Value b) {
  if (a.dim(-1) > 0) return is_float(a.type()) ? batched_product(a, b) : exact_product(a, b);
  const Shape shape = with_matrix(broadcast(batch_of(a), batch_of(b)), a.dim(-2), b.dim(-1));
  return expand(scalar(a, 0), shape);
}

void lower_matmul(Lowering& op) { op.output(0, matmul(op.input(0), op.input(1))); }

// A factor that shrinks goes first, so that the product cannot overflow where the result does not.
Value scaled_product(Value a, Value b, double alpha) {
  return std::abs(alpha) < 1 ? matmul(a * alpha, b) : matmul(a, b) * alpha;
}

Value gemm(Lowering& op) {
  const Value a = op.flag("transA") ? transpose(op.input(0), {1, 0}) : op.input(0);
  const Value b = op.flag("transB") ? transpose(op.input(1), {1, 0}) : op.input(1);
  const double alpha = op.real("alpha", 1), beta = op.real("beta", 1);
  require(is_float(a.type()) || (alpha == std::trunc(alpha) && beta == std::trunc(beta)),
          "it multiplies integers by the fraction in alpha ({}) or beta ({})", alpha, beta);
  std::optional<Value> bias;
  if (op.has_input(2) && beta != 0) bias = op.input(2) * beta;
  if (alpha == 1) return matmul(a, b, bias);
  return bias ? scaled_product(a, b, alpha) + *bias : scaled_product(a, b, alpha);
}

void lower_gemm(Lowering& op) { op.output(0, gemm(op)); }

void lower_fused_gemm(Lowering& op) {
  const std::string name = op.text("activation", "");
  NamedActivation activation = NamedActivation::called(name);
  if (activation.alpha) activation.alpha = op.real("activation_alpha", *activation.alpha);
  if (activation.beta)
    activation.beta = op.real(name == "Selu" ? "activation_gamma" : "activation_beta", *activation.beta);
  op.output(0, activation(gemm(op)));
}

void lower_fused_matmul(Lowering& op) {
  const auto operand = [&](size_t index, const std::string& letter) {
    const bool has_rows_first = op.flag("transBatch" + letter), is_flipped = op.flag("trans" + letter);
    Value x = op.input(index);
    if (x.rank() < 2) return x;
    if (has_rows_first) x = move_axis(x, 0, x.rank() - 2);
    return is_flipped ? move_axis(x, x.rank() - 1, x.rank() - 2) : x;
  };
  const Value a = operand(0, "A"), b = operand(1, "B");
  op.output(0, scaled_product(a, b, op.real("alpha", 1)));
}

// By the adjugate, of entries scaled to at most 1 so that the determinant cannot overflow.
void lower_inverse(Lowering& op) {
  const Value x = op.input(0);
  require(x.rank() >= 2 && x.dim(-1) == 2 && x.dim(-2) == 2,
          "it inverts {}, and FP16 is too coarse for more than 2 by 2", x.shape());
  const Value rows = reshape(x, {x.size() / 4, 4}), largest = reduce(OpType::ReduceMax, abs(rows), {1}),
              unit = rows / largest;
  const auto entry = [&](int64_t index) { return slice(unit, 1, index, index + 1); };
  const Value adjugate = concat({entry(3), entry(1) * -1, entry(2) * -1, entry(0)}, 1);
  op.output(0, reshape(adjugate / (entry(0) * entry(3) - entry(1) * entry(2)) / largest, x.shape()));
}

}  // namespace

Value matmul(Value a, Value b, const std::optional<Value>& bias) {
  require(a.rank() > 0 && b.rank() > 0, "it multiplies a scalar as a matrix");
  require(a.dim(-1) == b.dim(b.rank() > 1 ? -2 : 0), "it cannot multiply {} by {}", a.shape(), b.shape());
  if (a.rank() > 1 && b.rank() == 2 && b.constant() && is_float(b.type()) && b.size() > 0)
    return fully_connected(a, b, bias);
  if (a.rank() > 1 && b.rank() > 1) return bias ? matrix_product(a, b) + *bias : matrix_product(a, b);

  // A vector counts as one row on the left and one column on the right, and that axis is dropped again.
  const Value y = matmul(a.rank() == 1 ? reshape(a, {1, a.size()}) : a, b.rank() == 1 ? reshape(b, {b.size(), 1}) : b);
  Shape shape = batch_of(y);
  if (a.rank() > 1) shape.push_back(y.dim(-2));
  if (b.rank() > 1) shape.push_back(y.dim(-1));
  return bias ? reshape(y, shape) + *bias : reshape(y, shape);
}

Operators matrix_operators() {
  constexpr const char* kIntegerLimit = "With integers, at most 2^22 multiplications.";
  return {
      {"Gemm", lower_gemm, kIntegerLimit},
      {"MatMul", lower_matmul, kIntegerLimit},
      {"com.microsoft.FusedGemm", lower_fused_gemm},
      {"com.microsoft.FusedMatMul", lower_fused_matmul},
      {"com.microsoft.Inverse", lower_inverse, "2 by 2 only."},
      {"com.microsoft.TransposeMatMul", lower_fused_matmul},
  };
}

}  // namespace hexglass
