// What the planner decided for a graph. Plain data: it holds no handle and no view of the graph.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "planner/recipe.h"
#include "planner/watch.h"
#include "qnn/compiled_graph.h"

namespace hexglass {

enum class Cause {
  no_lowering,
  unsupported,
  dynamic_shape,
  backend_refused,
  compile_failed,
  requested,
  precision,
  repair,
  island,
  unused
};

// Why a node stays on the CPU.
struct Refusal {
  Cause cause;
  // Completes "The node stays on the CPU because ...".
  std::string reason;
  // A whole sentence, or empty.
  std::string remedy;
  std::vector<std::string> backend_lines;
  // The chip has none.
  bool is_for_floats = false;
};

// The pattern that a node is part of.
struct FusedInto {
  std::string op_type;
  // The same for all nodes of one instance.
  int id;
};

struct Verdict {
  std::string name, op_type, domain;
  // The node whose subgraph holds this one; empty in the main graph.
  std::string graph;
  std::vector<std::string> inputs, outputs;
  // Exactly one of these three is set.
  std::optional<size_t> partition, region;
  std::optional<Refusal> refusal;
  std::optional<FusedInto> fusion;
};

// With no place and no refusal yet.
Verdict verdict_for(const Graph& graph, const Node& node);

struct OpRecord {
  std::string name, type, text;
  std::vector<std::string> origin;
  std::vector<TensorId> inputs, outputs;
};

struct Plan;

struct Partition {
  // ONNX Runtime's, once it has accepted the partition.
  std::string name;
  std::vector<NodeId> nodes;
  std::vector<std::string> node_names;
  std::vector<OpRecord> ops;
  // The rewrites for speed that it has had.
  std::vector<std::string> rewrites;
  // Those that fired.
  GuardIds guards;
  int optimization_mode = 0;
  // Of its graph. It has none if all outputs are empty.
  qnn::Endpoints endpoints;
  std::optional<qnn::Estimate> estimate, estimate_with_stand_ins;
  // Nothing if its runs are not watched.
  std::optional<Watch> watch;
  // HTP has no empty tensors, and these need nothing but their shape.
  std::vector<qnn::Endpoint> empty_outputs;
  double compile_seconds = 0;
  bool is_from_cache = false;
  // The plan that has taken its place since, if any.
  std::vector<Plan> rebuilt;

  // The graph's, without that of the sentinels, and then the empty ones.
  std::vector<qnn::Endpoint> outputs() const;
};

// A compile that failed, narrowed to the nodes that cause it.
struct CompileFailure {
  // Names the nodes, the cause and a remedy, and quotes the backend.
  std::string message;
  qnn::BackendLines lines;
  // False where cutting the partition in two was enough.
  bool moved_nodes = true;
};

struct Timings {
  double lower_seconds = 0, rewrite_seconds = 0, compile_seconds = 0;
  // The part of compiling that is not the backend's.
  double weights_seconds = 0;
};

// A context binary of a precompiled model, without its bytes.
struct BinaryRecord {
  // Empty if it is inside the model.
  std::string file;
  uint64_t size = 0;
  qnn::Binary content;
};

struct RegionPlan;

struct Plan {
  Target target;
  // For the nodes that no other provider has, in topological order.
  std::vector<Verdict> verdicts;
  std::vector<Partition> partitions;
  std::vector<RegionPlan> regions;
  std::vector<CompileFailure> failures;
  std::optional<std::string> scale_warning;
  // Of the main graph, where a report or a tuning file needs it.
  std::string fingerprint;
  std::vector<BinaryRecord> binaries;
  Timings timings;

  // Adds the plan of another graph of the same model.
  void append(Plan other);
};

// An input of a region, as far as a compile depends on it.
struct RegionInput {
  std::string name;
  TensorType tensor;
  // The elements of a size, as the host stores them.
  std::optional<std::string> bytes;

  std::optional<std::vector<double>> elements() const;
  std::weak_ordering operator<=>(const RegionInput& other) const;
};

// All that a compile of a region depends on. Empty where the model fixes the shapes.
using Signature = std::vector<RegionInput>;

struct ShapePlan {
  Signature inputs;
  Plan plan;
  // The run that brought these shapes ended in an error.
  bool has_failed = false;
  // Its graphs have been freed.
  bool is_dropped = false;
};

struct RegionPlan {
  // ONNX Runtime's, once it has accepted the region.
  std::string name;
  // In the graph that it was cut from.
  std::vector<NodeId> nodes;
  std::vector<std::string> node_names;
  // In the order in which they were met, with only the latest of those that are dropped. Only the last can have failed.
  std::vector<ShapePlan> shapes;
  int64_t compiles = 0;
  bool exceeded_max_shapes = false;
};

}  // namespace hexglass
