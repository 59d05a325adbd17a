#pragma once

#include <memory>

#include "dump/settings.h"

namespace hexglass::dump {

// A value that a node reads or writes.
struct Edge {
  // Empty for an optional one that is left out.
  std::string name;
  std::string description;
  // Empty for a graph input or a constant.
  std::string producer;
};

// A node as the dump needs it, once its graph is gone.
struct DumpedNode {
  std::string name, op_type;
  std::vector<Edge> inputs, outputs;
};

// Keeps values on disk. All calls for one run of a partition come between begin() and commit().
class Store {
 public:
  virtual ~Store() = default;
  virtual void begin(int64_t step) = 0;
  virtual void put(const DumpedNode& node, const Edge& edge, bool is_input, const Constant& value) = 0;
  virtual void commit() = 0;
  // In place of commit(), after a failure.
  virtual void abandon() noexcept = 0;
};

// `provider` is the name under which the plugin was registered.
std::unique_ptr<Store> file_store(const Settings& settings, const std::string& provider);
std::unique_ptr<Store> sqlite_store(const Settings& settings, const std::string& provider);

// A serialised ONNX TensorProto.
std::string tensor_proto(const std::string& name, const Constant& value);

}  // namespace hexglass::dump
