#include "runtime/padding/axis_history.h"

#include <algorithm>

namespace hexglass {
namespace {

int64_t extent_in(const InputShapes& shapes, const InputAxis& at) { return shapes.at(at.position)[at.axis]; }

// Every choice of groups for which total = past + tokens in both runs.
std::vector<DecoderAxes> sums_among(const std::vector<AxisGroup>& groups, const InputShapes& a, const InputShapes& b) {
  std::vector<int> lengths;
  for (int group = 0; group < std::ssize(groups); ++group) {
    if (groups[group].axes[0].axis > 0) lengths.push_back(group);
  }
  // A cache has many more tensors than there are of tokens.
  std::ranges::stable_sort(lengths, std::greater(), [&](int group) { return groups[group].axes.size(); });
  const auto sizes = [&](int group) {
    return std::pair(extent_in(a, groups[group].axes[0]), extent_in(b, groups[group].axes[0]));
  };
  std::vector<DecoderAxes> sums;
  for (const int past : lengths) {
    for (const int total : lengths) {
      const std::pair rest(sizes(total).first - sizes(past).first, sizes(total).second - sizes(past).second);
      if (total == past || rest.first <= 0 || rest.second <= 0) continue;
      for (const int tokens : lengths) {
        if (tokens != past && sizes(tokens) == rest) sums.push_back({past, tokens, total});
      }
      if (rest.first == rest.second) sums.push_back({past, kNoGroup, total, rest.first});
    }
  }
  return sums;
}

Way with_decoder(std::vector<AxisGroup> groups, const DecoderAxes& decoder) {
  for (const int group : {decoder.past, decoder.total}) {
    if (group != kNoGroup) groups[group].fit = AxisGroup::Fit::decoder;
  }
  if (decoder.tokens != kNoGroup) groups[decoder.tokens].fit = AxisGroup::Fit::end;
  return {std::move(groups), decoder};
}

}  // namespace

AxisHistory::AxisHistory(const Region& region, const Ports& ports) {
  const std::vector<size_t> positions = positions_among(ports.inputs, region.input_names());
  for (size_t i = 0; i < positions.size(); ++i) declared_[positions[i]] = region.graph.values[region.inputs[i].value];
}

bool AxisHistory::has_ranks_of(const InputShapes& shapes) const {
  return std::ranges::equal(
      first_, shapes, [](const auto& one, const auto& other) { return one.second.size() == other.second.size(); });
}

bool AxisHistory::would_regroup(const InputShapes& shapes) const {
  std::map<size_t, int64_t> extents;
  return std::ranges::any_of(axes_, [&](const OpenAxis& open) {
    const int64_t extent = extent_in(shapes, open.at);
    return extents.emplace(open.kin, extent).first->second != extent ||
           (!open.has_varied && extent != extent_in(first_, open.at));
  });
}

void AxisHistory::note(const InputShapes& shapes) {
  if (first_.empty()) {
    first_ = shapes;
    for (const auto& [position, shape] : shapes) {
      const GraphValue& value = declared_.at(position);
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        const bool is_fixed = value.shape && axis < value.shape->size() && (*value.shape)[axis] >= 0;
        if (!is_fixed) axes_.push_back({{position, axis}});
      }
    }
  }
  std::map<std::pair<size_t, int64_t>, size_t> kins;
  for (OpenAxis& open : axes_) {
    const int64_t extent = extent_in(shapes, open.at);
    open.kin = kins.emplace(std::pair(open.kin, extent), kins.size()).first->second;
    open.has_varied = open.has_varied || extent != extent_in(first_, open.at);
  }
}

std::vector<AxisGroup> AxisHistory::groups() const {
  std::vector<AxisGroup> groups;
  std::map<size_t, size_t> known;
  for (const OpenAxis& open : axes_) {
    if (!open.has_varied && open.at.axis > 0) continue;
    const auto [entry, is_new] = known.emplace(open.kin, groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].axes.push_back(open.at);
  }
  return groups;
}

std::optional<Way> AxisHistory::in_place_decoder(const InputShapes& latest, const CachePorts& caches) const {
  AxisGroup batch, past, tokens, total;
  for (const OpenAxis& open : axes_) {
    const bool is_cache = std::ranges::count(caches.pasts, open.at.position) > 0;
    if (open.at.axis == 0) batch.axes.push_back(open.at);
    if (is_cache && open.at.axis == kCacheAxis) past.axes.push_back(open.at);
    if (!is_cache && open.at.axis == 1) (open.at.position == caches.mask ? total : tokens).axes.push_back(open.at);
  }
  if (total.axes.empty() || (caches.fixed_length && !past.axes.empty())) return std::nullopt;
  std::vector<AxisGroup> groups;
  const auto add = [&](const AxisGroup& group) {
    if (!group.axes.empty()) groups.push_back(group);
    return group.axes.empty() ? kNoGroup : static_cast<int>(groups.size()) - 1;
  };
  add(batch);
  const DecoderAxes decoder{add(past), add(tokens), add(total), 1, /*is_in_place=*/true, caches.fixed_length};
  Way way = with_decoder(groups, decoder);
  return way.sizes_in(latest) ? std::optional(std::move(way)) : std::nullopt;
}

std::vector<Way> AxisHistory::candidates(const InputShapes& latest, const std::optional<CachePorts>& caches) const {
  // Each costs some runs on the CPU.
  constexpr size_t kMostGroups = 6, kMostDecoders = 3;
  std::vector<Way> ways;
  if (caches) {
    if (std::optional<Way> way = in_place_decoder(latest, *caches)) ways.push_back(std::move(*way));
    return ways;
  }
  const std::vector<AxisGroup> all = groups();
  if (all.size() > kMostGroups) return ways;
  for (const DecoderAxes& decoder : sums_among(all, first_, latest)) {
    if (ways.size() < kMostDecoders) ways.push_back(with_decoder(all, decoder));
  }
  ways.push_back({all});
  return ways;
}

}  // namespace hexglass
