// Matrix products.
#include "lower/matrix.h"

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
      a.builder().emit("FullyConnected", inputs, {a.type(), {inputs[0].dim(0), columns}}, {{"keep_dims", false}});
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
  const Value y = a.builder().emit("MatMul", {a, b}, {a.type(), with_matrix(kept, rows, columns)},
                                   {{"transpose_in0", false}, {"transpose_in1", false}});
  return reshape(y, with_matrix(batch, rows, columns));
}

void lower_matmul(Lowering& op) { op.output(0, matmul(op.input(0), op.input(1))); }

void lower_gemm(Lowering& op) {
  const Value a = op.flag("transA") ? transpose(op.input(0), {1, 0}) : op.input(0);
  const Value b = op.flag("transB") ? transpose(op.input(1), {1, 0}) : op.input(1);
  const double alpha = op.real("alpha", 1), beta = op.real("beta", 1);
  std::optional<Value> bias;
  if (op.has_input(2) && beta != 0) bias = op.input(2) * beta;
  if (alpha == 1) return op.output(0, matmul(a, b, bias));
  // A factor that shrinks goes first, so that the product cannot overflow where the result does not.
  const Value y = std::abs(alpha) < 1 ? matmul(a * alpha, b) : matmul(a, b) * alpha;
  op.output(0, bias ? y + *bias : y);
}

}  // namespace

Value matmul(Value a, Value b, const std::optional<Value>& bias) {
  require(is_float(a.type()), "it multiplies matrices of integers, and HTP multiplies only floats");
  require(a.rank() > 0 && b.rank() > 0, "it multiplies a scalar as a matrix");
  if (a.rank() > 1 && b.rank() == 2 && b.constant()) return fully_connected(a, b, bias);
  if (a.rank() > 1 && b.rank() > 1) return bias ? batched_product(a, b) + *bias : batched_product(a, b);

  // A vector counts as one row on the left and one column on the right, and that axis is dropped again.
  const Value y = matmul(a.rank() == 1 ? reshape(a, {1, a.size()}) : a, b.rank() == 1 ? reshape(b, {b.size(), 1}) : b);
  Shape shape = batch_of(y);
  if (a.rank() > 1) shape.push_back(y.dim(-2));
  if (b.rank() > 1) shape.push_back(y.dim(-1));
  return bias ? reshape(y, shape) + *bias : reshape(y, shape);
}

Operators matrix_operators() {
  return {
      {"Gemm", lower_gemm, "Floats only."},
      {"MatMul", lower_matmul, "Floats only."},
  };
}

}  // namespace hexglass
