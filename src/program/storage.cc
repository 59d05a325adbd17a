#include "program/storage.h"

#include "program/arithmetic.h"
#include "program/movement.h"

namespace hexglass {

// Small integers exist only as quantised types, so they get the scale 1. No Cast takes the 16-bit ones, which go
// through float32 instead. That is exact only for numbers that are not negative, hence int16's zero point.
TensorType plain_storage(ElementType type, Shape shape) {
  if (!is_small_integer(type)) return {type, std::move(shape)};
  return {type, std::move(shape), Encoding::of(1, type == ElementType::int16 ? INT16_MIN : 0)};
}

Value widened(Value stored) {
  if (stored.constant() || element_size(stored.type()) != 2) return cast(stored, ElementType::int32);
  const Value real = stored.builder().emit(OpType::Dequantize, {stored}, {ElementType::float32, stored.shape()});
  return convert(real, ElementType::int32) + static_cast<double>(stored.encoding().value().zero_point());
}

Value narrowed(Value x, ElementType type) {
  const TensorType stored = plain_storage(type, x.shape());
  if (x.constant()) return x.builder().constant(x.constant()->converted(type), stored.encoding);
  if (!is_small_integer(type)) return cast(x, type);
  const auto [low, high] = range_of(type);
  const Value from_low = elementwise(OpType::ElementWiseMod,
                                     {x + static_cast<double>(-low), scalar(x, static_cast<double>(high - low + 1))});
  if (element_size(type) == 1) return x.builder().emit(OpType::Cast, {from_low + static_cast<double>(low)}, stored);
  return x.builder().emit(OpType::Quantize, {cast(from_low, ElementType::float32)}, stored);
}

}  // namespace hexglass
