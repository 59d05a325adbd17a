// Operators that pick elements by index.
#include "lower/registry.h"

namespace hexglass {
namespace {

// Indices into an axis of `extent` elements, counted from the front. HTP refuses or misreads negative ones.
Value from_front(Value indices, int64_t extent) {
  if (!indices.constant()) return select(indices < 0, indices + static_cast<double>(extent), indices);
  std::vector<int64_t> numbers = indices.constant()->integers();
  for (int64_t& index : numbers) {
    require(index >= -extent && index < extent, "its index {} is out of range for {} elements", index, extent);
    if (index < 0) index += extent;
  }
  return indices.builder().constant(Constant::of(indices.tensor(), numbers));
}

void lower_gather(Lowering& op) {
  // A table of bytes stays one.
  Value data = element_size(op.input_type(0)) == 1 ? op.stored_input(0) : op.input(0), indices = op.input(1);
  int64_t axis = op.axis("axis", 0, data.rank());
  const ElementType type = data.type();
  if (type == ElementType::boolean) data = cast(data, ElementType::int32);
  // The float kernel alone understands negative indices at run time, and quantised weights may not stay float.
  if (indices.constant() || !is_float(type) || op.is_quantized() ||
      (data.constant() && data.constant()->stored_form() != nullptr))
    indices = from_front(indices, data.dim(axis));

  Shape shape = op.output_shape();
  if (indices.rank() == 0 || data.rank() > kMaxRank || std::ssize(shape) > kMaxRank) {
    data = reshape(data, around_axis(data.shape(), axis));
    indices = reshape(indices, {indices.size()});
    axis = 1;
    shape = {data.dim(0), indices.size(), data.dim(2)};
  }
  const Value picked =
      op.emit("Gather", {data, indices}, data.tensor().with_shape(shape), {{"axis", static_cast<int32_t>(axis)}});
  op.output(0, reshape(convert(picked, type), op.output_shape()));
}

}  // namespace

Operators indexing_operators() { return {{"Gather", lower_gather}}; }

}  // namespace hexglass
