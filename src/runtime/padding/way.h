// How the open axes of a region are brought to a few sizes. docs/shapes.md explains the choices.
#pragma once

#include <map>
#include <set>

#include "base/shape.h"

namespace hexglass {

// By position among a Piece's inputs.
using InputShapes = std::map<size_t, Shape>;

struct InputAxis {
  size_t position, axis;

  bool operator==(const InputAxis&) const = default;
};

// Axes that have one size, and are padded alike.
struct AxisGroup {
  enum class Fit { exact, pieces, end, front, decoder };

  std::vector<InputAxis> axes;
  Fit fit = Fit::exact;

  bool operator==(const AxisGroup&) const = default;
};

constexpr int kNoGroup = -1;

// The groups of a decoder, in which total = past + tokens.
struct DecoderAxes {
  // The model may fix the first two, and then has no group for them.
  int past = kNoGroup, tokens = kNoGroup, total = kNoGroup;
  int64_t fixed_tokens = 1;
  // New rows go into the cache after the filled ones, as with GroupQueryAttention, and not after its end.
  bool is_in_place = false;
  std::optional<int64_t> fixed_length;
};

// What becomes of one group in one run.
struct Span {
  int64_t size = 0, padded = 0;
  // How much of the padding is in front.
  int64_t before = 0;
  // How much of that at the end is ones, for a mask that must count the padded tokens.
  int64_t ones = 0;
};
// For each group. That of a group in pieces has the size of a piece for `padded`.
using Layout = std::vector<Span>;

enum class Rounding {
  to_bucket,
  // To the next multiple of 16, for a bucket that is beyond the model's limit.
  finely,
  // By another amount for each group, so that an output's extent shows which it follows.
  for_trial
};

struct Way {
  std::vector<AxisGroup> groups;
  std::optional<DecoderAxes> decoder;
  // For each output and axis, the group that it follows.
  std::vector<std::vector<int>> output_groups;
  std::vector<ElementType> output_types;
  // The inputs that hold only zeros and ones, and those that are added to an attention's scores.
  std::set<size_t> flag_inputs, bias_inputs;
  // Those that give each row's length in place of a mask, with the group that they measure.
  std::map<size_t, size_t> length_inputs;

  // The size of each group. Nothing if the shapes are not related as this Way needs.
  std::optional<Shape> sizes_in(const InputShapes& shapes) const;
  // Nothing if a cache of fixed length has no room for the padding.
  std::optional<Layout> layout_for(const Shape& sizes, Rounding rounding) const;
  // `sizes` with a decoder's total set to fit its other groups.
  Shape with_total(Shape sizes) const;
  InputShapes resized(InputShapes shapes, const Shape& sizes) const;
  // The group that is run in pieces.
  int split_group() const;
};

// 16, 32, 64, 128, 256, 384, 512, 768, 1024, ...
int64_t bucket_for(int64_t size);

}  // namespace hexglass
