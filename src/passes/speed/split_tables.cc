// before: Gather(table [V, 384])
// after:  Gather(table [V, 6, 64]) -> Reshape
#include "passes/speed/rules.h"

namespace hexglass {

std::optional<Value> split_tables(Rewriter& rewriter, const Op& op) {
  constexpr int64_t kFewestRows = 256;
  if (op.type != OpType::Gather || std::get<int32_t>(op.params.at("axis")) != 0) return {};
  const Value table = rewriter.input(op, 0), indices = rewriter.input(op, 1);
  if (!table.constant() || table.rank() != 2 || table.dim(0) < kFewestRows) return {};
  const int64_t width = table.dim(1), piece = width % 64 == 0 ? 64 : 32;
  if (width % piece != 0 || width == piece) return {};
  const Value rows =
      gather(reshape(table, {table.dim(0), width / piece, piece}), 0, reshape(indices, {1, indices.size()}));
  return reshape(rows, rewriter.output(op).shape());
}

}  // namespace hexglass
