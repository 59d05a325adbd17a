#include "runtime/padding/padder.h"

#include <algorithm>

#include "base/text.h"
#include "runtime/padding/boxes.h"
#include "runtime/padding/probes.h"
#include "runtime/padding/search.h"

namespace hexglass {
namespace {

// Axes that keep their sizes can make any number of them.
constexpr size_t kMostKnownBuckets = 1024;

std::string describe_way(const Way& way, const Ports& ports) {
  constexpr std::array kFits = {"", "is run in pieces", "is padded at the end", "is padded at the front",
                                "is padded as a cache"};
  std::vector<std::string> parts;
  for (const auto& [axes, fit] : way.groups) {
    if (fit == AxisGroup::Fit::exact) continue;
    parts.push_back(fmt::format("axis {} of '{}' {}", axes[0].axis, ports.inputs[axes[0].position],
                                kFits.at(static_cast<size_t>(fit))));
  }
  return printable(fmt::to_string(fmt::join(parts, ", ")));
}

// The CPU's GroupQueryAttention reads out of bounds if the mask counts fewer tokens than there are.
bool may_count_too_few(const Way& way, const Shape& sizes, const Sample::Inputs& inputs) {
  const std::optional<DecoderAxes>& decoder = way.decoder;
  if (!decoder || !decoder->is_in_place || decoder->tokens == kNoGroup || sizes[decoder->tokens] == 1) return false;
  return sizes[decoder->total] < sizes[decoder->tokens] ||
         std::ranges::count(numbers_in(inputs.at(way.groups[decoder->total].axes[0].position)), 0.0) > 0;
}

// One piece, with the least or the greatest lengths that are padded to the same sizes.
Layout at_edge_of_bucket(const Way& way, Layout layout, bool is_shortest) {
  for (size_t group = 0; group < layout.size(); ++group) {
    Span& span = layout[group];
    const AxisGroup::Fit fit = way.groups[group].fit;
    if (fit == AxisGroup::Fit::pieces) span.size = span.padded;
    if ((fit != AxisGroup::Fit::end && fit != AxisGroup::Fit::front) || span.padded <= 1) continue;
    span.size = span.padded - 1;
    while (is_shortest && span.size > 2 && bucket_for(span.size - 1) >= span.padded) --span.size;
    if (fit == AxisGroup::Fit::front) span.before = span.padded - span.size;
  }
  return layout;
}

}  // namespace

std::unique_ptr<Padder> Padder::for_region(const std::shared_ptr<const Region>& region, const Ports& ports,
                                           const Weights& weights, Workshop& workshop) {
  const auto is_readable = [&](ValueId id) {
    const ElementType type = region->graph.values[id].type;
    return element_size(type) > 0 && !is_4_bit(type);
  };
  // A size that comes from outside would have to be padded too.
  const auto can_pad = [&](const Region::Input& input) {
    return input.role == Region::Role::weight || (input.role == Region::Role::data && is_readable(input.value));
  };
  if (!region->is_open || !std::ranges::all_of(region->inputs, can_pad) ||
      !std::ranges::all_of(region->outputs, is_readable))
    return nullptr;
  return std::make_unique<Padder>(region, ports, weights, workshop);
}

Padder::Padder(std::shared_ptr<const Region> region, Ports ports, const Weights& weights, Workshop& workshop)
    : region_(std::move(region)),
      ports_(std::move(ports)),
      weights_(weights),
      workshop_(workshop),
      caches_(CachePorts::of(*region_, ports_)),
      history_(*region_, ports_) {
  const std::vector<size_t> positions = positions_among(ports_.inputs, region_->input_names());
  for (size_t i = 0; i < positions.size(); ++i) {
    const auto [id, role] = region_->inputs[i];
    if (role == Region::Role::weight) continue;
    positions_.push_back(positions[i]);
    const GraphValue& value = region_->graph.values[id];
    if (value.is_mask && is_float(value.type)) bias_inputs_.insert(positions[i]);
  }
}

std::shared_ptr<const Fitting> Padder::fitting_for(const Log& log, const Call& call, const Signature& signature) {
  Run run{log, signature};
  for (const size_t position : positions_) run.inputs[position] = {call.input(position)};
  run.shapes = shapes_of(run.inputs);
  const std::shared_ptr<const Way> way = way_for(run);
  const std::optional<Shape> sizes = way ? way->sizes_in(run.shapes) : std::nullopt;
  if (!sizes || may_count_too_few(*way, *sizes, run.inputs)) return nullptr;
  for (const Rounding rounding : {Rounding::to_bucket, Rounding::finely}) {
    const std::optional<Layout> layout = way->layout_for(*sizes, rounding);
    if (!layout) continue;
    const auto fitting = std::make_shared<const Fitting>(way, *layout, run.shapes);
    if (fitting->changes_nothing()) return nullptr;
    const PaddingTrials::Outcome outcome = confirmed(run, way, *fitting);
    if (outcome != PaddingTrials::Outcome::refused) return outcome == PaddingTrials::Outcome::same ? fitting : nullptr;
  }
  return nullptr;
}

void Padder::note_exact_run(const Call& call) {
  const std::lock_guard lock(mutex_);
  if (!history_.is_empty()) return;
  InputShapes shapes;
  for (const size_t position : positions_) shapes[position] = call.input(position).tensor.shape;
  history_.note(shapes);
}

// Hold the mutex.
bool Padder::wants_search(const InputShapes& shapes) const {
  if (searches_left_ == 0) return false;
  // The groups of a GroupQueryAttention do not depend on what has varied.
  if (caches_ && way_) return false;
  return history_.would_regroup(shapes) || (way_ && !way_->sizes_in(shapes));
}

std::shared_ptr<const Way> Padder::way_for(const Run& run) {
  std::unique_lock lock(mutex_);
  if (!history_.has_ranks_of(run.shapes)) return nullptr;
  if (!wants_search(run.shapes)) return way_;
  lock.unlock();
  if (!is_warm_up(run.inputs)) search(run);
  lock.lock();
  return way_;
}

void Padder::search(const Run& run) {
  const std::lock_guard turn(trial_mutex_);
  std::unique_lock lock(mutex_);
  if (!wants_search(run.shapes)) return;
  AxisHistory history = history_;
  lock.unlock();
  std::optional<Way> found;
  try {
    if (!trials_) trials_.emplace(unwitnessed(*region_), ports_, run.signature, weights_, workshop_);
    // One malformed request must not cost a service its buckets.
    if (!trials_->accepts(run.log, run.inputs)) return;
    history.note(run.shapes);
    std::vector<Way> candidates = history.candidates(run.shapes, caches_);
    for (Way& candidate : candidates) {
      find_masks(run.inputs, candidate);
      candidate.bias_inputs = bias_inputs_;
    }
    PaddingTrials small(witnessed(*region_), ports_, run.signature, weights_, workshop_);
    found = find_way(run.log, small, candidates, run.inputs);
  } catch (const std::exception& error) {
    return stop(run.log, fmt::format("the CPU cannot try it: {}", error.what()));
  }
  run.log.write(Severity::info, found
                                    ? fmt::format("Shapes are rounded up to buckets: {}.", describe_way(*found, ports_))
                                    : "Padding would change a region's answer, so it keeps exact shapes.");
  lock.lock();
  history_ = std::move(history);
  if (searches_left_ == 0) return;
  --searches_left_;
  way_ = found ? std::make_shared<const Way>(std::move(*found)) : nullptr;
  buckets_.clear();
}

PaddingTrials::Outcome Padder::confirmed(const Run& run, const std::shared_ptr<const Way>& way,
                                         const Fitting& fitting) {
  using enum PaddingTrials::Outcome;
  const Masking masking = masking_in(run.inputs, *way);
  const std::tuple key(fitting.padded_shapes(), fitting.has_pieces(), masking);
  const auto known = [&]() -> std::optional<PaddingTrials::Outcome> {
    const std::lock_guard lock(mutex_);
    if (way_ != way) return inconclusive;
    const auto found = buckets_.find(key);
    return found != buckets_.end() ? std::optional(found->second) : std::nullopt;
  };
  if (const auto outcome = known()) return *outcome;
  const std::lock_guard turn(trial_mutex_);
  if (const auto outcome = known()) return *outcome;
  const PaddingTrials::Outcome outcome = try_bucket(run, *way, fitting, masking);
  if (outcome == different && masking.empty()) stop(run.log, "it has changed the answer for a new bucket");
  const std::lock_guard lock(mutex_);
  if (buckets_.size() == kMostKnownBuckets) buckets_.clear();
  if (outcome != inconclusive) buckets_.emplace(key, outcome);
  return outcome;
}

// On the run's own inputs, on the shortest that the bucket will serve, and on the longest with the harshest masks.
PaddingTrials::Outcome Padder::try_bucket(const Run& run, Way way, const Fitting& fitting, const Masking& masking) {
  using enum PaddingTrials::Outcome;
  PaddingTrials& trials = trials_.value();
  const PaddingTrials::Outcome outcome = trials.compare(run.log, way, fitting.layout(), run.inputs);
  if (outcome != same || (way.decoder && way.decoder->is_in_place)) return outcome;
  const auto differs = [&](const Layout& layout, const Masking& hidden) {
    Shape sizes;
    for (const Span& span : layout) sizes.push_back(span.size);
    if (way.resized(run.shapes, sizes) == fitting.padded_shapes()) return false;
    Sample::Inputs probe = probe_for(run.inputs, way, sizes);
    hide_most(probe, way, hidden);
    return trials.compare(run.log, way, layout, probe) == different;
  };
  if (!way.decoder && differs(at_edge_of_bucket(way, fitting.layout(), /*is_shortest=*/true), {})) return different;
  if (masking.empty()) return same;
  const Layout longest =
      way.decoder ? fitting.layout() : at_edge_of_bucket(way, fitting.layout(), /*is_shortest=*/false);
  return differs(longest, masking) ? different : same;
}

void Padder::stop(const Log& log, std::string_view why) {
  log.write(Severity::info, printable(fmt::format("A region keeps exact shapes and is not padded, since {}.", why)));
  const std::lock_guard lock(mutex_);
  way_.reset();
  searches_left_ = 0;
}

}  // namespace hexglass
