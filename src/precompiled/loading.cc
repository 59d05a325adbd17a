#include "precompiled/loading.h"

#include <algorithm>
#include <numeric>

#include "base/os.h"
#include "base/text.h"
#include "precompiled/binding.h"

namespace hexglass {
namespace {

// Gives what `step` does. Its failure, which is a clause, becomes a sentence about `subject`.
template <typename Step>
auto about(const std::string& subject, Step step) try {
  return step();
} catch (const InvalidModel&) {
  throw;
} catch (const qnn::BackendError& error) {
  throw InvalidModel(fmt::format("{} cannot be loaded: {}", printable(subject), error.what()));
} catch (const Error& error) {
  throw InvalidModel(printable(fmt::format("{} cannot be loaded: {}.", subject, error.what())));
}

void check_against(const ContextNotes& notes, const Bytes& bytes) {
  if (bytes.view.empty()) fail("it is empty");
  if (!notes.size || (bytes.view.size() == *notes.size && hexadecimal(digest_of(bytes.view)) == notes.checksum)) return;
  fail("it is not the binary that this model was compiled with. It is from another model, or damaged");
}

// None unless they are to share resources. Nor if the backend refuses: loading each alone then names the culprit.
std::vector<std::shared_ptr<qnn::Context>> loaded_together(const Log& log,
                                                           const std::shared_ptr<const qnn::Backend>& backend,
                                                           const CompilerSettings& settings,
                                                           const std::vector<Bytes>& binaries) try {
  if (!settings.context.shares_resources || binaries.size() < 2) return {};
  return qnn::Context::load_together(log, backend, settings.context, binaries, settings.graph.profile_level);
} catch (const qnn::CallFailed& failure) {
  qnn::log_outcome(log, failure.lines(), qnn::Outcome::recovered);
  log.write(qnn::is_simulator() ? Severity::info : Severity::warning,
            fmt::format("The binaries are loaded one by one, and may share nothing: {}.", failure.result()));
  return {};
}

}  // namespace

PrecompiledModel::PrecompiledModel(const Log& log, const qnn::System& system, const Graph& graph,
                                   const std::filesystem::path& folder)
    : graph_(graph) {
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    if (!graph.nodes[id].provider.empty()) continue;
    about(fmt::format("The precompiled node '{}'", graph.nodes[id].name), [&] {
      const std::optional<ContextNode> node = ContextNode::read(graph.nodes[id]);
      if (!node) return;
      nodes_.emplace(id, *node);
      if (node->is_main) add_payload(log, system, id, folder);
    });
  }
  if (payloads_.empty())
    throw InvalidModel("The precompiled model cannot be loaded: none of its nodes has main_context=1.");
}

std::string PrecompiledModel::subject(const Payload& payload) const {
  if (payload.file.empty())
    return fmt::format("The context binary inside the node '{}'", printable(graph_.nodes[payload.node].name));
  return fmt::format("The context binary '{}'", printable(text_of(payload.file)));
}

void PrecompiledModel::add_payload(const Log& log, const qnn::System& system, NodeId id,
                                   const std::filesystem::path& folder) {
  const ContextNode& node = nodes_.at(id);
  Payload payload{id, node.is_embedded ? "" : file_within(folder, node.content.text())};
  const auto known = node.is_embedded ? payloads_.end() : std::ranges::find(payloads_, payload.file, &Payload::file);
  payload_of_[id] = known - payloads_.begin();
  if (known != payloads_.end()) return;

  about(subject(payload), [&] {
    std::error_code unreadable;
    if (!node.is_embedded && !std::filesystem::exists(payload.file, unreadable) && !unreadable) {
      fail("the file is missing. It must lie beside the model; for a model in memory, set ep.context_file_path");
    }
    // A copy outlives the graph, for a reset of the NPU.
    const Bytes bytes = node.is_embedded ? Bytes::of(std::string(node.content.text())) : os::map_file(payload.file);
    try {
      if (!bytes.view.empty()) payload.binaries = system.read_all(log, bytes);
    } catch (const qnn::CallFailed& failure) {
      qnn::log_outcome(log, failure.lines(), qnn::Outcome::recovered);
      if (node.notes.size > bytes.view.size())
        fail("it is truncated, to {} of {} bytes", bytes.view.size(), node.notes.size.value());
      throw failure.explained("it is truncated or damaged, or no context binary.");
    }
    check_against(node.notes, bytes);
    if (payload.binaries.front().bytes.view.data() != bytes.view.data()) payload.archive = bytes;
  });
  payloads_.push_back(std::move(payload));
}

std::vector<BinaryRecord> PrecompiledModel::binaries() const {
  std::vector<BinaryRecord> records;
  for (const Payload& payload : payloads_) {
    for (const qnn::Binary& binary : payload.binaries) {
      records.push_back({text_of(payload.file), binary.bytes.view.size(), binary});
      records.back().content.bytes = {};
    }
  }
  return records;
}

std::optional<qnn::Chip> PrecompiledModel::chip() const {
  const qnn::Binary& first = payloads_.front().binaries.front();
  const std::optional<qnn::Chip> named = qnn::find_chip(first.soc_model);
  return named ? named : qnn::typical_chip(first.arch);
}

const qnn::Binary& PrecompiledModel::binary_for(const Log& log, const Payload& payload, const qnn::Chip& chip) const {
  const qnn::Binary& best = *std::ranges::max_element(payload.binaries, {}, [&](const qnn::Binary& binary) {
    const bool loads = !binary.obstacle_for(chip);
    return std::tuple(loads, binary.soc_model == chip.soc_model, loads ? binary.arch : -binary.arch);
  });
  if (const std::optional<std::string> obstacle = best.obstacle_for(chip)) {
    throw InvalidModel(
        fmt::format("{} cannot be loaded: {}. Compile the model for that chip.", subject(payload), *obstacle));
  }
  if (best.arch != 0 && best.arch < chip.arch) {
    log.write(Severity::warning, fmt::format("{} was compiled for {}, which is older than {} (v{}). It loads, but one "
                                             "compiled for this chip may be faster.",
                                             subject(payload), best.chip_label(), chip.label(), chip.arch));
  }
  return best;
}

std::pair<size_t, const qnn::StoredGraph*> PrecompiledModel::find_graph(
    NodeId id, const std::vector<const qnn::Binary*>& chosen) const {
  const auto own = payload_of_.find(id);
  if (own != payload_of_.end() && chosen[own->second]->graphs.size() == 1)
    return {own->second, chosen[own->second]->graphs.data()};
  for (size_t index = 0; index < chosen.size(); ++index) {
    const auto named = std::ranges::find(chosen[index]->graphs, graph_.nodes[id].name, &qnn::StoredGraph::name);
    if (named != chosen[index]->graphs.end() && (own == payload_of_.end() || own->second == index))
      return {index, &*named};
  }
  fail("its binary has no graph of that name, and so is from another model");
}

std::vector<std::shared_ptr<qnn::Context>> PrecompiledModel::load_contexts(
    const Log& log, const std::shared_ptr<const qnn::Backend>& backend, const CompilerSettings& settings,
    Sharing* sharing, const std::vector<const qnn::Binary*>& chosen) const {
  const auto spill_fill_bytes = [&](size_t index) { return nodes_.at(payloads_[index].node).spill_fill_bytes; };
  // The first of a group sets the size of its buffer.
  std::vector<size_t> order(payloads_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), spill_fill_bytes);
  const uint64_t group_bytes = order.size() > 1 ? spill_fill_bytes(order[0]) : 0;
  const auto group = group_bytes > 0 ? std::make_shared<qnn::SpillFillGroup>(group_bytes) : nullptr;

  const auto lock = sharing != nullptr ? std::unique_lock(sharing->mutex) : std::unique_lock<std::mutex>();
  std::vector<std::shared_ptr<qnn::Context>> contexts(payloads_.size());
  std::map<size_t, std::weak_ptr<qnn::Context>*> shared_places;
  for (const size_t index : order) {
    const std::filesystem::path& file = payloads_[index].file;
    if (sharing == nullptr || file.empty()) continue;
    const auto written = static_cast<int64_t>(std::filesystem::last_write_time(file).time_since_epoch().count());
    shared_places[index] = &sharing->loaded[fmt::format("{} {} {}", text_of(std::filesystem::canonical(file)), written,
                                                        backend->chip().soc_model)];
    contexts[index] = shared_places[index]->lock();
  }
  std::erase_if(order, [&](size_t index) { return contexts[index] != nullptr; });

  std::vector<Bytes> missing;
  for (const size_t index : order) missing.push_back(chosen[index]->bytes);
  const auto together = loaded_together(log, backend, settings, missing);
  for (size_t i = 0; i < order.size(); ++i) {
    const size_t index = order[i];
    contexts[index] =
        together.empty() ? load_context(log, backend, settings, payloads_[index], *chosen[index], group) : together[i];
    if (shared_places.contains(index)) *shared_places[index] = contexts[index];
  }
  return contexts;
}

std::shared_ptr<qnn::Context> PrecompiledModel::load_context(
    const Log& log, const std::shared_ptr<const qnn::Backend>& backend, const CompilerSettings& settings,
    const Payload& payload, const qnn::Binary& binary, const std::shared_ptr<qnn::SpillFillGroup>& group) const try {
  qnn::ContextOptions options = settings.context;
  options.keeps_binary = true;
  options.maps_weights = options.maps_weights && !payload.file.empty();
  const auto load_bytes = [&](const Bytes& bytes) {
    return std::make_shared<qnn::Context>(log, backend, options, bytes, settings.graph.profile_level, group);
  };
  try {
    return load_bytes(binary.bytes);
  } catch (const qnn::CallFailed& failure) {
    if (payload.archive.view.empty()) throw;
    // The binaries of an archive may keep their weights in a part of it that they share.
    qnn::log_outcome(log, failure.lines(), qnn::Outcome::recovered);
    options.maps_weights = false;
    return load_bytes(payload.archive);
  }
} catch (const qnn::CallFailed& failure) {
  qnn::log_outcome(log, failure.lines(), qnn::Outcome::surfaced);
  const bool may_share_weights =
      qnn::is_simulator() && (failure.code() == qnn::api::kNotSupported || !payload.archive.view.empty());
  throw InvalidModel(fmt::format("{} cannot be loaded: QNN {} compiled it, and {} refuses it.{}{}", subject(payload),
                                 binary.build_id, backend->build_id(),
                                 may_share_weights ? " The simulator loads no binary that shares weights." : "",
                                 failure.evidence()));
}

Build PrecompiledModel::load(const Log& log, const std::shared_ptr<const qnn::Backend>& backend,
                             const CompilerSettings& settings, Sharing* sharing) const {
  std::vector<const qnn::Binary*> chosen;
  for (const Payload& payload : payloads_) chosen.push_back(&binary_for(log, payload, backend->chip()));
  std::map<NodeId, std::tuple<size_t, const qnn::StoredGraph*, qnn::Endpoints>> bindings;
  for (const auto& entry : nodes_) {
    about(fmt::format("The precompiled node '{}'", entry.second.name), [&] {
      const auto [index, stored] = find_graph(entry.first, chosen);
      try {
        bindings[entry.first] = {index, stored,
                                 bind_values(log, graph_, graph_.nodes[entry.first], entry.second, *stored)};
      } catch (const Error& difference) {
        fail("{}. The binary may be from another model", difference.what());
      }
    });
  }
  const std::vector<std::shared_ptr<qnn::Context>> contexts = load_contexts(log, backend, settings, sharing, chosen);

  Build build{.plan = {.binaries = binaries()}};
  Plan& plan = build.plan;
  for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
    const Node& node = graph_.nodes[id];
    if (!node.provider.empty()) continue;
    Verdict& verdict = plan.verdicts.emplace_back(verdict_for(graph_, node));
    if (!bindings.contains(id)) {
      verdict.refusal = Refusal{Cause::requested, "the model is precompiled, and this node was left out of that"};
      continue;
    }
    const auto& [index, stored, endpoints] = bindings.at(id);
    verdict.partition = plan.partitions.size();
    plan.partitions.push_back(
        {.nodes = {id}, .node_names = {node.name}, .endpoints = endpoints, .watch = nodes_.at(id).notes.watch});
    build.compiled.push_back(
        {std::make_shared<qnn::CompiledGraph>(log, contexts[index], *stored, endpoints, settings.graph)});
  }
  return build;
}

}  // namespace hexglass
