#include "runtime/padding/search.h"

#include <algorithm>

#include "runtime/padding/probes.h"

namespace hexglass {
namespace {

using Fit = AxisGroup::Fit;

bool is_batch(const AxisGroup& group) { return group.axes[0].axis == 0; }

bool pads(const AxisGroup& group) { return group.fit != Fit::exact; }

class WaySearch {
 public:
  WaySearch(const Log& log, PaddingTrials& trials, const Sample::Inputs& real)
      : log_(log), trials_(trials), real_(real) {}

  // Each group keeps the first fit with which the whole is still sound.
  std::optional<Way> completed(Way way) const {
    if (way.decoder && !proves_sound(way)) {
      // Without positions among its inputs, a model may bear padding of its cache alone.
      if (way.decoder->tokens == kNoGroup) return std::nullopt;
      way.groups[way.decoder->tokens].fit = Fit::exact;
      if (!proves_sound(way)) return std::nullopt;
    }
    for (size_t group = 0; group < way.groups.size(); ++group) {
      if (pads(way.groups[group]) || (way.decoder && std::cmp_equal(group, way.decoder->tokens))) continue;
      for (const Fit fit : fits_for(way, way.groups[group])) {
        Way attempt = way;
        attempt.groups[group].fit = fit;
        if (!proves_sound(attempt)) continue;
        way = std::move(attempt);
        break;
      }
    }
    return std::ranges::any_of(way.groups, pads) ? std::optional(std::move(way)) : std::nullopt;
  }

 private:
  static std::vector<Fit> fits_for(const Way& way, const AxisGroup& group) {
    if (!is_batch(group)) return {Fit::end, Fit::front};
    // A decoder spends its time reading weights, which pieces would repeat.
    if (way.decoder) return {};
    return way.split_group() == kNoGroup ? std::vector{Fit::pieces, Fit::end} : std::vector{Fit::end};
  }

  // `length` is for the groups that are padded, and for the others too unless `keeps_others`.
  Shape sizes_for(const Way& way, int64_t length, bool keeps_others) const {
    Shape sizes = way.sizes_in(shapes_of(real_)).value();
    for (size_t group = 0; group < sizes.size(); ++group) {
      const AxisGroup& axes = way.groups[group];
      if (axes.fit == Fit::pieces) {
        sizes[group] = 3;
      } else if (is_batch(axes) && !pads(axes)) {
        // The CPU's GroupQueryAttention takes several tokens after a cache only in a batch of one.
        if (way.decoder) sizes[group] = 1;
      } else if (pads(axes) || !keeps_others) {
        sizes[group] = length;
      }
    }
    return way.with_total(sizes);
  }

  PaddingTrials::Outcome try_sizes(Way& way, const Shape& sizes, double loudness) const {
    const std::optional<Layout> layout = way.layout_for(sizes, Rounding::for_trial);
    return layout ? trials_.compare(log_, way, *layout, probe_for(real_, way, sizes, loudness))
                  : PaddingTrials::Outcome::refused;
  }

  // At the first of these lengths that the model takes. Nothing if it takes none.
  std::optional<bool> holds_at(Way& way, std::initializer_list<int64_t> lengths, double loudness) const {
    for (const bool keeps_others : {false, true}) {
      for (const int64_t length : lengths) {
        const PaddingTrials::Outcome outcome = try_sizes(way, sizes_for(way, length, keeps_others), loudness);
        if (outcome != PaddingTrials::Outcome::inconclusive) return outcome == PaddingTrials::Outcome::same;
      }
    }
    return std::nullopt;
  }

  // The shortest and quietest input gives padding the most weight.
  bool proves_sound(Way& way) const {
    way.output_groups.clear();
    return holds_at(way, {9, 40}, 1).value_or(false) && holds_at(way, {1, 2, 3, 5, 8}, 1.0 / 16).value_or(true);
  }

  const Log& log_;
  PaddingTrials& trials_;
  const Sample::Inputs& real_;
};

}  // namespace

std::optional<Way> find_way(const Log& log, PaddingTrials& trials, const std::vector<Way>& candidates,
                            const Sample::Inputs& real) {
  const WaySearch search(log, trials, real);
  for (const Way& candidate : candidates) {
    if (std::optional<Way> way = search.completed(candidate)) return way;
  }
  return std::nullopt;
}

}  // namespace hexglass
