#include "base/constant.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <mutex>

#include "base/error.h"
#include "base/weights.h"

namespace hexglass {
namespace {

constexpr int64_t kByteValues = 256;

// The upper half of a float32, rounded to the nearest.
struct BFloat {
  uint16_t bits = 0;

  BFloat() = default;
  explicit BFloat(auto number) {
    const auto whole = std::bit_cast<uint32_t>(static_cast<float>(number));
    bits = static_cast<uint16_t>((whole + 0x7FFF + (whole >> 16 & 1)) >> 16);
  }
  template <typename Number>
  explicit operator Number() const {
    return static_cast<Number>(std::bit_cast<float>(uint32_t{bits} << 16));
  }
};

// Calls `action` with a zero of the C++ type that holds `type`.
template <typename Action>
void with_element(ElementType type, Action action) {
  switch (type) {
    case ElementType::float16: return action(Half{});
    case ElementType::bfloat16: return action(BFloat{});
    case ElementType::float32: return action(float{});
    case ElementType::float64: return action(double{});
    case ElementType::int8: return action(int8_t{});
    case ElementType::int16: return action(int16_t{});
    case ElementType::int32: return action(int32_t{});
    case ElementType::int64: return action(int64_t{});
    case ElementType::boolean:
    case ElementType::uint8: return action(uint8_t{});
    case ElementType::uint16: return action(uint16_t{});
    case ElementType::uint32: return action(uint32_t{});
    case ElementType::uint64: return action(uint64_t{});
    default: refuse("it has a constant of type {}, which HTP does not have", type);
  }
}

// Weights in an external file need not be aligned, hence memcpy.
template <typename Wide>
std::vector<Wide> widen(ElementType type, const std::byte* from, int64_t count) {
  std::vector<Wide> result(count);
  with_element(type, [&](auto element) {
    for (Wide& number : result) {
      std::memcpy(&element, from, sizeof element);
      number = static_cast<Wide>(element);  // NOLINT(bugprone-signed-char-misuse): int8 is a number here
      from += sizeof element;
    }
  });
  return result;
}

// A float that is out of an integer's range has no defined conversion in C++.
int64_t truncated(double number) {
  return std::isnan(number) ? 0 : static_cast<int64_t>(std::clamp(number, -9e18, 9e18));
}
int64_t truncated(int64_t number) { return number; }

template <typename Wide>
void narrow(const std::vector<Wide>& numbers, ElementType type, std::byte* to) {
  with_element(type, [&](auto element) {
    using Element = decltype(element);
    for (const Wide number : numbers) {
      if constexpr (std::is_integral_v<Element>) {
        element = static_cast<Element>(type == ElementType::boolean ? number != 0 : truncated(number));
      } else {
        element = static_cast<Element>(number);
      }
      std::memcpy(to, &element, sizeof element);
      to += sizeof element;
    }
  });
}

template <typename Fill>
Bytes allocate(const TensorType& tensor, Fill fill) {
  const size_t size = tensor.bytes();
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): a vector would fill it with zeros first
  const std::shared_ptr<std::byte[]> storage = std::make_unique_for_overwrite<std::byte[]>(size);
  fill(storage.get());
  return {{storage.get(), size}, storage};
}

template <typename Wide>
Bytes encode(const TensorType& tensor, const std::vector<Wide>& numbers) {
  if (std::ssize(numbers) != element_count(tensor.shape)) fail("{} values cannot fill {}", numbers.size(), tensor);
  return allocate(tensor, [&](std::byte* to) { narrow(numbers, tensor.type, to); });
}

// Copies the elements of `shape`, read at `strides`, into dense order. The last axis goes in bands, so that the lines
// of the source that a band reads stay in the cache.
template <size_t kSize>
void gather(const std::byte* from, std::span<const int64_t> shape, std::span<const int64_t> strides, std::byte* to) {
  constexpr int64_t kBand = 16;
  const int64_t width = shape.back(), step = strides.back();
  std::vector<int64_t> starts = {0};
  for (size_t axis = 0; axis + 1 < shape.size(); ++axis) {
    std::vector<int64_t> finer;
    for (const int64_t start : starts) {
      for (int64_t index = 0; index < shape[axis]; ++index) finer.push_back(start + index * strides[axis]);
    }
    starts = std::move(finer);
  }
  for (int64_t first = 0; first < width; first += kBand) {
    const int64_t last = std::min(first + kBand, width);
    for (int64_t row = 0; row < std::ssize(starts); ++row) {
      for (int64_t column = first; column < last; ++column)
        std::memcpy(to + (row * width + column) * kSize, from + (starts[row] + column * step) * kSize, kSize);
    }
  }
}

}  // namespace

// The elements of `from` at offset + index · strides.
struct Constant::Picking {
  Constant from;
  int64_t offset;
  Shape shape, strides;
};

struct Constant::Source {
  // Lets a slice of transposed weights read only its own elements.
  std::optional<Picking> picking;
  std::function<Bytes()> produce;
  std::function<Digest()> hash;
  mutable std::once_flag hashed;
  mutable Digest digest{};
};

Constant::Constant(TensorType tensor, std::shared_ptr<const Source> source)
    : tensor_(std::move(tensor)), source_(std::move(source)) {}

Constant Constant::holding(TensorType tensor, const Bytes& bytes) {
  auto source = std::make_shared<Source>();
  source->produce = [bytes] { return bytes; };
  source->hash = [bytes] { return digest_of(bytes.view); };
  return {std::move(tensor), source};
}

Constant Constant::derived(TensorType tensor, const std::string& recipe,
                           std::function<void(const std::byte*, std::byte*)> fill) const {
  auto source = std::make_shared<Source>();
  source->produce = [parent = *this, tensor, fill = std::move(fill)] {
    return allocate(tensor, [&](std::byte* to) { fill(parent.bytes().view.data(), to); });
  };
  source->hash = [parent = *this, recipe] {
    return digest_of(fmt::format("{} {} {}", recipe, parent.tensor(), parent.digest()));
  };
  return {std::move(tensor), source};
}

Constant Constant::view(TensorType tensor, const void* data) {
  const std::span bytes(static_cast<const std::byte*>(data), tensor.bytes());
  return holding(std::move(tensor), {bytes, nullptr});
}

Constant Constant::copy(TensorType tensor, const void* data) {
  const Bytes bytes =
      allocate(tensor, [&](std::byte* to) { std::copy_n(static_cast<const std::byte*>(data), tensor.bytes(), to); });
  return holding(std::move(tensor), bytes);
}

Constant Constant::of(TensorType tensor, const std::vector<double>& numbers) {
  const Bytes bytes = encode(tensor, numbers);
  return holding(std::move(tensor), bytes);
}

Constant Constant::of(TensorType tensor, const std::vector<int64_t>& integers) {
  const Bytes bytes = encode(tensor, integers);
  return holding(std::move(tensor), bytes);
}

Constant Constant::filled(TensorType tensor, double number) {
  const std::vector<double> numbers(element_count(tensor.shape), number);
  return of(std::move(tensor), numbers);
}

Bytes Constant::bytes() const { return source_->produce(); }

std::vector<double> Constant::numbers() const { return widen<double>(type(), bytes().view.data(), size()); }

std::vector<int64_t> Constant::integers() const {
  const Constant whole = is_float(type()) ? converted(ElementType::int64) : *this;
  return widen<int64_t>(whole.type(), whole.bytes().view.data(), size());
}

std::optional<double> Constant::scalar() const {
  if (size() != 1 || element_size(type()) == 0) return std::nullopt;
  return numbers().front();
}

Digest Constant::digest() const {
  std::call_once(source_->hashed, [this] { source_->digest = source_->hash(); });
  return source_->digest;
}

Constant Constant::part(int64_t first, int64_t count) const {
  const Bytes all = bytes();
  const size_t size = element_size(type());
  return holding({type(), {count}}, {all.view.subspan(first * size, count * size), all.owner});
}

Constant Constant::reshaped(Shape shape) const {
  require(element_count(shape) == size(), "its constant {} does not have the shape {}", tensor_, shape);
  const Constant result({type(), shape}, source_);
  return stored_form_ ? result.stored_as(stored_form_->reshaped(shape)) : result;
}

Constant::Picking Constant::picking() const {
  if (source_->picking && source_->picking->shape == shape()) return *source_->picking;
  return {*this, 0, shape(), strides_of(shape())};
}

Constant Constant::picked(const Picking& picking) {
  const TensorType result{picking.from.type(), picking.shape};
  const std::string recipe = fmt::format("pick {} from {} by {}", picking.shape, picking.offset, picking.strides);
  auto source = std::make_shared<Source>();
  source->picking = picking;
  source->produce = [=] {
    const Bytes all = picking.from.bytes();
    return allocate(result, [&](std::byte* to) {
      with_element(result.type, [&](auto element) {
        gather<sizeof element>(all.view.data() + picking.offset * sizeof element, result.shape, picking.strides, to);
      });
    });
  };
  source->hash = [=] { return digest_of(fmt::format("{} {} {}", recipe, result.type, picking.from.digest())); };
  return {result, source};
}

Constant Constant::transposed(const Axes& permutation) const {
  if (std::ranges::is_sorted(permutation)) return *this;
  const Picking old = picking();
  const Constant moved =
      picked({old.from, old.offset, permuted(old.shape, permutation), permuted(old.strides, permutation)});
  return stored_form_ ? moved.stored_as(stored_form_->transposed(permutation)) : moved;
}

Constant Constant::sliced(int64_t axis, int64_t begin, int64_t end) const {
  Picking part = picking();
  part.offset += begin * part.strides.at(axis);
  part.shape[axis] = end - begin;
  return picked(part);
}

Constant Constant::stored_as(const std::optional<QuantizedWeights>& weights) const {
  Constant result = *this;
  result.stored_form_ = weights ? std::make_shared<QuantizedWeights>(*weights) : nullptr;
  return result;
}

Constant Constant::mapped(ElementType type, double factor, double offset) const {
  if (element_size(tensor_.type) == 1 && size() > kByteValues) {
    const Constant table = of({tensor_.type, {kByteValues}}, axis_range(0, kByteValues)).mapped(type, factor, offset);
    return derived({type, shape()}, fmt::format("look up in {}", table.digest()),
                   [table, count = size()](const std::byte* from, std::byte* to) {
                     const Bytes entries = table.bytes();
                     with_element(table.type(), [&](auto element) {
                       for (int64_t i = 0; i < count; ++i)
                         std::memcpy(to + i * sizeof element,
                                     &entries.view[std::to_integer<size_t>(from[i]) * sizeof element], sizeof element);
                     });
                   });
  }
  const auto fill = [source = tensor_.type, count = size(), type, factor, offset](const std::byte* from,
                                                                                  std::byte* to) {
    // In pieces, so that weights are never held whole as doubles.
    constexpr int64_t kPiece = 1 << 16;
    const IntegerRange range = range_of(type);
    for (int64_t first = 0; first < count; first += kPiece) {
      std::vector<double> numbers =
          widen<double>(source, from + first * element_size(source), std::min(kPiece, count - first));
      for (double& number : numbers)
        number = std::clamp<double>(std::nearbyint(number * factor + offset), range.low, range.high);
      narrow(numbers, type, to + first * element_size(type));
    }
  };
  return derived({type, shape()}, fmt::format("map to {} by {} and {}", type, factor, offset), fill);
}

Constant Constant::leading_columns(int64_t count) const {
  if (count == shape().at(1)) return *this;
  const TensorType result{type(), {shape()[0], count}};
  return derived(result, fmt::format("{} columns", count),
                 [=, width = shape()[1]](const std::byte* from, std::byte* to) {
                   with_element(result.type, [&](auto element) {
                     gather<sizeof element>(from, result.shape, Shape{width, 1}, to);
                   });
                 });
}

Constant Constant::converted(ElementType type) const {
  if (type == tensor_.type) return *this;
  const auto fill = [source = tensor_.type, count = size(), type](const std::byte* from, std::byte* to) {
    if (is_float(source)) {
      narrow(widen<double>(source, from, count), type, to);
    } else {
      narrow(widen<int64_t>(source, from, count), type, to);
    }
  };
  return derived({type, shape()}, fmt::format("convert to {}", type), fill);
}

}  // namespace hexglass
