// Fourier transforms, as products with a constant matrix, and their windows.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "lower/declared_shapes.h"
#include "lower/matrix.h"
#include "lower/registry.h"

namespace hexglass {
namespace {

struct Transform {
  int64_t length, results;
  bool is_inverse = false;
  // The input is one half of a real signal's spectrum.
  bool restores_real = false;
};

// `x` is [..., samples, 1 or 2]. Samples beyond the length count for nothing, and missing ones are zero.
Value fourier(Value x, const Transform& transform) {
  const int64_t samples = x.dim(-2), parts = x.dim(-1), length = transform.length;
  const int64_t result_parts = transform.restores_real ? 1 : 2, columns = transform.results * result_parts;
  require(length > 0 && element_count(Shape{samples, parts, columns}) <= 1 << 24,
          "its transform of length {} needs a matrix of more than 2^24 elements", length);
  std::vector<double> matrix(samples * parts * columns);
  for (int64_t n = 0; n < std::min(samples, transform.restores_real ? length / 2 + 1 : length); ++n) {
    const bool has_mirror = transform.restores_real && n > 0 && 2 * n < length;
    const double size = (has_mirror ? 2 : 1) / (transform.is_inverse ? static_cast<double>(length) : 1);
    for (int64_t k = 0; k < transform.results; ++k) {
      const double turns = static_cast<double>(n * k % length) / static_cast<double>(length);
      const double angle = (transform.is_inverse ? 2 : -2) * std::numbers::pi * turns;
      for (int64_t from = 0; from < parts; ++from) {
        for (int64_t to = 0; to < result_parts; ++to) {
          const double factor = from == to ? std::cos(angle) : std::sin(angle) * static_cast<double>(to - from);
          matrix[(n * parts + from) * columns + k * result_parts + to] = size * factor;
        }
      }
    }
  }
  const Value factors = x.builder().constant(Constant::of({x.type(), {samples * parts, columns}}, matrix));
  Shape shape(x.shape().begin(), x.shape().end() - 2);
  shape.insert(shape.end(), {transform.results, result_parts});
  return reshape(matmul(reshape(x, {x.size() / samples / parts, samples * parts}), factors), shape);
}

int64_t whole_input(Lowering& op, size_t index, std::string_view what) {
  return op.constant_input(index, what).integers().at(0);
}

void lower_dft(Lowering& op) {
  const Value x = op.input(0);
  require(x.rank() >= 2 && x.size() > 0, "its input {} holds no signal", x.shape());
  const int64_t named = op.has_input(2) ? whole_input(op, 2, "axis") : op.integer("axis", op.opset() < 20 ? 1 : -2);
  const int64_t axis = normalized_axis(named, x.rank()), results = op.output_shape().at(axis);
  const bool is_inverse = op.flag("inverse"), restores_real = op.flag("onesided") && is_inverse;
  const int64_t length = op.has_input(1) ? whole_input(op, 1, "length") : restores_real ? results : x.dim(axis);
  const Value y = fourier(move_axis(x, axis, x.rank() - 2), {length, results, is_inverse, restores_real});
  op.output(0, move_axis(y, x.rank() - 2, axis));
}

void lower_stft(Lowering& op) {
  op.ignore({"onesided"});
  const Value signal = op.input(0);
  const Shape& shape = op.output_shape();
  const int64_t step = whole_input(op, 1, "frame step"), frames = shape.at(1);
  const int64_t length = op.has_input(2) ? op.input(2).size() : whole_input(op, 3, "frame length");
  require(step > 0 && length > 0 && step <= INT32_MAX && (frames - 1) * step + length <= signal.dim(1),
          "its {} frames of {} do not fit its signal {}", frames, length, signal.shape());
  const Shape grid = {frames, length};
  const Value picks =
      positions(signal.builder(), grid, 0) * static_cast<double>(step) + positions(signal.builder(), grid, 1);
  Value framed = gather(reshape(signal, around_axis(signal.shape(), 1)), 1, picks);
  if (op.has_input(2)) framed = framed * reshape(op.input(2), {length, 1});
  op.output(0, fourier(framed, {length, shape.at(2)}));
}

// a0 - a1 cos(angle) + a2 cos(2 angle)
auto cosine_window(double a0, double a1, double a2) {
  return [=](Lowering& op) {
    op.ignore({"output_datatype"});
    const int64_t size = op.output_shape().at(0), period = op.flag("periodic", true) ? size : size - 1;
    require(period > 0 && size <= 1 << 24, "its size is {}, and Hexglass takes 2 to 2^24", size);
    std::vector<double> numbers;
    for (int64_t n = 0; n < size; ++n) {
      const double angle = 2 * std::numbers::pi * static_cast<double>(n) / static_cast<double>(period);
      numbers.push_back(a0 - a1 * std::cos(angle) + a2 * std::cos(2 * angle));
    }
    op.output(0, provided_input_is(op, 0, {size}, op.constant(Constant::of({op.output_type(), {size}}, numbers))));
  };
}

}  // namespace

Operators signal_operators() {
  constexpr const char* kLimit = "Lengths and axes must be constant; about 2,000 samples to a transform.";
  return {
      {"BlackmanWindow", cosine_window(0.42, 0.5, 0.08)},
      {"DFT", lower_dft, kLimit},
      {"HammingWindow", cosine_window(25.0 / 46, 21.0 / 46, 0)},
      {"HannWindow", cosine_window(0.5, 0.5, 0)},
      {"STFT", lower_stft, kLimit},
  };
}

}  // namespace hexglass
