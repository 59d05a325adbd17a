// Operators that pick elements by index.
#include "lower/indexing.h"

#include "lower/registry.h"

namespace hexglass {
namespace {

void lower_gather(Lowering& op) {
  // A table of bytes stays one.
  const Value data = element_size(op.input_type(0)) == 1 ? op.stored_input(0) : op.input(0);
  Value indices = op.input(1);
  const int64_t axis = op.axis("axis", 0, data.rank());
  // The float kernel alone understands negative indices at run time, and quantised weights may not stay float.
  if (indices.constant() || !is_float(data.type()) || op.is_quantized() ||
      (data.constant() && data.constant()->stored_form() != nullptr))
    indices = from_front(indices, data.dim(axis));
  op.output(0, gather(data, axis, indices));
}

}  // namespace

Value from_front(Value indices, int64_t extent) {
  if (!indices.constant()) return select(indices < 0, indices + static_cast<double>(extent), indices);
  std::vector<int64_t> numbers = indices.constant()->integers();
  for (int64_t& index : numbers) {
    require(index >= -extent && index < extent, "its index {} is out of range for {} elements", index, extent);
    if (index < 0) index += extent;
  }
  return indices.builder().constant(Constant::of(indices.tensor(), numbers));
}

Operators indexing_operators() { return {{"Gather", lower_gather}}; }

}  // namespace hexglass
