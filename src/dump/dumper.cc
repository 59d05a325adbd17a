#include "dump/dumper.h"

#include "base/error.h"
#include "base/os.h"
#include "base/text.h"
#include "dump/printing.h"

namespace hexglass::dump {
namespace {

std::vector<Edge> edges_of(const Graph& graph, const std::vector<ValueId>& values) {
  std::vector<Edge> edges(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] == kAbsent) continue;
    const GraphValue& value = graph.values[values[i]];
    edges[i] = {value.name, value.describe(), value.producer == kAbsent ? "" : graph.nodes[value.producer].name};
  }
  return edges;
}

}  // namespace

DumpedNode describe_node(const Graph& graph, const Node& node) {
  return {node.name, node.op_type, edges_of(graph, node.inputs), edges_of(graph, node.outputs)};
}

Dumper::Dumper(Settings settings, std::string provider, std::shared_ptr<const Outputs> outputs)
    : settings_(std::move(settings)), provider_(std::move(provider)), outputs_(std::move(outputs)) {
  if (!settings_.input_data && !settings_.output_data) return;
  if (settings_.destination == Destination::files) store_ = file_store(settings_, provider_, *outputs_);
  if (settings_.destination == Destination::sqlite) store_ = sqlite_store(settings_, provider_, *outputs_);
}

void Dumper::check(const std::vector<DumpedNode>& nodes) try {
  std::vector<std::string> names;
  for (const DumpedNode& node : nodes) {
    for (const Edge& edge : settings_.input_data ? node.inputs : std::vector<Edge>()) names.push_back(edge.name);
    for (const Edge& edge : settings_.output_data ? node.outputs : std::vector<Edge>()) names.push_back(edge.name);
  }
  std::erase(names, "");
  const std::lock_guard lock(mutex_);
  if (store_ && !names.empty()) store_->check(names);
} catch (const std::runtime_error& error) {
  fail(ErrorCause::file, "The dump that the {} ask for cannot start: {}.", settings_.source_text(), error.what());
}

Dumper::Run::Run(Dumper& dumper, int64_t step) : dumper_(dumper), settings_(dumper.settings_), lock_(dumper.mutex_) {
  try {
    if (dumper_.store_) dumper_.store_->begin(step);
  } catch (...) {
    dumper_.store_->abandon();
    throw;
  }
}

Dumper::Run::~Run() {
  if (dumper_.store_ && !is_finished_) dumper_.store_->abandon();
}

// Returns what is to be printed under the edge's heading.
std::string Dumper::Run::dump_edge(const DumpedNode& node, const Edge& edge, bool is_input,
                                   const std::optional<Constant>& value) {
  if (!value) return "  Not available: the NPU does not compute this value.\n";
  std::string text;
  if (is_input ? settings_.input_data : settings_.output_data) {
    if (dumper_.store_) {
      dumper_.store_->put(node, edge, is_input, *value);
    } else {
      text = print_values(*value, settings_.snippet_threshold, settings_.snippet_edge_items) + "\n";
    }
  }
  if (!settings_.statistics) return text;
  const Statistics found = statistics_of(*value);
  text += fmt::format("  Min={:.9g}, Max={:.9g}, NaN={}, Inf={}\n", found.minimum, found.maximum, found.nans,
                      found.infinities);
  if (settings_.half_overflow && is_float(value->type()) && found.exceeds(settings_.overflow_threshold)) {
    text += fmt::format("  May overflow FP16: beyond {}.\n", settings_.overflow_threshold);
    if (overflowing_nodes_.empty() || overflowing_nodes_.back() != node.name) overflowing_nodes_.push_back(node.name);
  }
  return text;
}

void Dumper::Run::dump(const DumpedNode& node, const Lookup& lookup) {
  std::string text;
  if (settings_.placement) text = fmt::format(" Placement: {}\n", dumper_.provider_);
  for (const bool is_input : {true, false}) {
    const std::vector<Edge>& edges = is_input ? node.inputs : node.outputs;
    const bool is_read = is_input ? settings_.reads_inputs() : settings_.reads_outputs();
    for (size_t i = 0; i < edges.size(); ++i) {
      if (edges[i].name.empty()) continue;
      std::string details = settings_.shapes ? fmt::format("  Shape: {}\n", printable(edges[i].description)) : "";
      if (is_read) details += dump_edge(node, edges[i], is_input, lookup(edges[i].name));
      if (!details.empty())
        text += fmt::format("{} {} Name: {}\n{}", is_input ? "Input" : "Output", i, printable(edges[i].name), details);
    }
  }
  if (!text.empty())
    os::print(fmt::format("-----------\n{} node: {}\n{}", printable(node.op_type), printable(node.name), text));
}

void Dumper::Run::finish() {
  if (dumper_.store_) dumper_.store_->commit();
  is_finished_ = true;
  if (overflowing_nodes_.empty()) return;
  os::print(fmt::format("-----------\n{} may overflow FP16: {}\n", counted(overflowing_nodes_.size(), "node"),
                        printable(fmt::to_string(fmt::join(overflowing_nodes_, ";")))));
}

}  // namespace hexglass::dump
