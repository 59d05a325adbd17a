#include "runtime/padding/way.h"

#include <algorithm>
#include <bit>

namespace hexglass {
namespace {

constexpr int64_t kSmallestBucket = 16;
// A cache grows with every token, so smaller buckets would be left before they had paid for their compile.
constexpr int64_t kSmallestCache = 64;

int64_t rounded(int64_t size, Rounding rounding, int group, int64_t least = 0) {
  if (rounding == Rounding::for_trial) return size + 11 + int64_t{2} * group;
  if (rounding == Rounding::finely) return (size + kSmallestBucket - 1) / kSmallestBucket * kSmallestBucket;
  return bucket_for(std::max(size, least));
}

// At least two pieces, so that the last, which overlaps the one before, repeats less than a third of the work.
int64_t piece_for(int64_t size, Rounding rounding) {
  constexpr int64_t kStep = 8;
  int64_t piece = std::min<int64_t>(size, 1);
  while (rounding != Rounding::for_trial && piece > 0 && 2 * piece * kStep <= size) piece *= kStep;
  return piece;
}

bool lay_out_decoder(const DecoderAxes& decoder, Rounding rounding, Layout& layout) {
  const bool has_tokens = decoder.tokens != kNoGroup;
  const int64_t tokens = has_tokens ? layout[decoder.tokens].padded : decoder.fixed_tokens;
  const int64_t added_tokens = has_tokens ? tokens - layout[decoder.tokens].size : 0;
  Span& total = layout[decoder.total];
  const int64_t needed = total.size + added_tokens;
  total.padded = decoder.fixed_length.value_or(rounded(needed, rounding, decoder.total, kSmallestCache));
  if (decoder.is_in_place) {
    total.ones = added_tokens;
    if (decoder.past != kNoGroup) layout[decoder.past].padded = total.padded;
    return total.padded >= needed;
  }
  Span& past = layout[decoder.past];
  // Models take another way through an empty cache.
  if (past.size == 0) total.padded = needed;
  past.padded = total.padded - tokens;
  total.before = past.before = past.padded - past.size;
  return true;
}

}  // namespace

int64_t bucket_for(int64_t size) {
  constexpr int64_t kLargestDoubled = 256;
  const auto power = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::max(size, kSmallestBucket))));
  const int64_t between = power / 4 * 3;
  return power > kLargestDoubled && size <= between ? between : power;
}

std::optional<Shape> Way::sizes_in(const InputShapes& shapes) const {
  Shape sizes;
  for (const AxisGroup& group : groups) {
    std::set<int64_t> extents;
    for (const auto& [position, axis] : group.axes) {
      if (axis >= shapes.at(position).size()) return std::nullopt;
      extents.insert(shapes.at(position)[axis]);
    }
    if (extents.size() != 1) return std::nullopt;
    sizes.push_back(*extents.begin());
  }
  if (!decoder || decoder->past == kNoGroup) return sizes;
  const int64_t total = sizes[decoder->total], most = with_total(sizes)[decoder->total];
  const bool fits = decoder->is_in_place ? sizes[decoder->past] <= total && total <= most : total == most;
  return fits ? std::optional(sizes) : std::nullopt;
}

std::optional<Layout> Way::layout_for(const Shape& sizes, Rounding rounding) const {
  Layout layout;
  for (int group = 0; group < std::ssize(groups); ++group) {
    using enum AxisGroup::Fit;
    const int64_t size = sizes[group];
    const AxisGroup::Fit fit = groups[group].fit;
    Span& span = layout.emplace_back(Span{size, size});
    if (fit == pieces) span.padded = piece_for(size, rounding);
    // One is the usual count of a decoder's tokens.
    const bool stays = size == 0 || (size == 1 && rounding != Rounding::for_trial);
    if ((fit == end || fit == front) && !stays) span.padded = rounded(size, rounding, group);
    if (fit == front) span.before = span.padded - size;
  }
  if (decoder && !lay_out_decoder(*decoder, rounding, layout)) return std::nullopt;
  return layout;
}

Shape Way::with_total(Shape sizes) const {
  if (!decoder) return sizes;
  const int64_t tokens = decoder->tokens != kNoGroup ? sizes[decoder->tokens] : decoder->fixed_tokens;
  sizes[decoder->total] = tokens + (decoder->past != kNoGroup ? sizes[decoder->past] : 1);
  return sizes;
}

InputShapes Way::resized(InputShapes shapes, const Shape& sizes) const {
  for (size_t group = 0; group < groups.size(); ++group) {
    for (const auto& [position, axis] : groups[group].axes) shapes.at(position)[axis] = sizes[group];
  }
  return shapes;
}

int Way::split_group() const {
  const auto found = std::ranges::find(groups, AxisGroup::Fit::pieces, &AxisGroup::fit);
  return found == groups.end() ? kNoGroup : static_cast<int>(found - groups.begin());
}

}  // namespace hexglass
