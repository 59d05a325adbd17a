#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/bytes.h"
#include "base/digest.h"
#include "base/shape.h"

namespace hexglass {

struct QuantizedWeights;

// A tensor whose values are known at compile time. Cheap to copy. A transposed or converted constant is only a
// recipe until bytes() is called, and the result is not kept, so weights are never all held twice.
class Constant {
 public:
  // `data` must outlive this constant and all that are derived from it.
  static Constant view(TensorType tensor, const void* data);
  static Constant holding(TensorType tensor, const Bytes& bytes);
  static Constant copy(TensorType tensor, const void* data);
  static Constant of(TensorType tensor, const std::vector<double>& numbers);
  static Constant of(TensorType tensor, const std::vector<int64_t>& integers);
  static Constant filled(TensorType tensor, double number);

  const TensorType& tensor() const { return tensor_; }
  ElementType type() const { return tensor_.type; }
  const Shape& shape() const { return tensor_.shape; }
  int64_t size() const { return element_count(tensor_.shape); }

  Bytes bytes() const;
  std::vector<double> numbers() const;
  std::vector<int64_t> integers() const;
  // The value of a constant that has one element.
  std::optional<double> scalar() const;
  // Equal digests mean equal bytes. The type and shape are not covered.
  Digest digest() const;

  // `count` elements from `first` on, as a vector.
  Constant part(int64_t first, int64_t count) const;
  Constant reshaped(Shape shape) const;
  Constant transposed(const Axes& permutation) const;
  // The elements from `begin` up to `end` along one axis, without their stored form.
  Constant sliced(int64_t axis, int64_t begin, int64_t end) const;
  Constant converted(ElementType type) const;
  // x * factor + offset, rounded to the nearest value of the integer `type`.
  Constant mapped(ElementType type, double factor, double offset) const;
  // The first `count` columns of a matrix.
  Constant leading_columns(int64_t count) const;
  // `fill` writes the result from this constant's bytes; `recipe` must tell it from any other way to do so.
  Constant derived(TensorType tensor, const std::string& recipe,
                   std::function<void(const std::byte* from, std::byte* to)> fill) const;

  // Null unless the model holds these values quantised. It follows them through transposing and reshaping.
  const QuantizedWeights* stored_form() const { return stored_form_.get(); }
  Constant stored_as(const std::optional<QuantizedWeights>& weights) const;

 private:
  struct Source;
  struct Picking;
  Constant(TensorType tensor, std::shared_ptr<const Source> source);
  static Constant picked(const Picking& picking);
  Picking picking() const;

  TensorType tensor_;
  std::shared_ptr<const Source> source_;
  std::shared_ptr<const QuantizedWeights> stored_form_;
};

}  // namespace hexglass
