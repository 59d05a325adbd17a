#pragma once

#include <memory>

#include "base/outputs.h"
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
  // Fails if keeping these values would lose a file. Called outside any run.
  virtual void check(const std::vector<std::string>& /*names*/) {}
  virtual void begin(int64_t step) = 0;
  virtual void put(const DumpedNode& node, const Edge& edge, bool is_input, const Constant& value) = 0;
  virtual void commit() = 0;
  // In place of commit(), after a failure.
  virtual void abandon() noexcept = 0;
};

// `provider` is the name under which the plugin was registered. `outputs` must outlive the store.
std::unique_ptr<Store> file_store(const Settings& settings, const std::string& provider, const Outputs& outputs);
std::unique_ptr<Store> sqlite_store(const Settings& settings, const std::string& provider, const Outputs& outputs);

// The file for a value. `name` has the provider's prefix, if any. `count` is above 1 if other values took that name.
std::string value_file_name(const std::string& name, int count, const std::string& suffix = "");

// A serialised ONNX TensorProto.
std::string tensor_proto(const std::string& name, const Constant& value);
// Whether the file is what tensor_proto makes of a value of that name.
bool is_tensor_proto_of(const std::filesystem::path& file, const std::string& name);

}  // namespace hexglass::dump
