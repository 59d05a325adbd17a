#include "dump/store.h"
#include "graph/onnx_writer.h"

namespace hexglass::dump {

std::string tensor_proto(const std::string& name, const Constant& value) {
  return onnx_tensor(name, value.tensor(), value.bytes().view);
}

bool is_tensor_proto_of(const std::filesystem::path& file, const std::string& name) {
  constexpr size_t kLongestTypeAndShape = 1024;
  const std::string field = onnx_tensor_name(name);
  return file_holds(file, field, kLongestTypeAndShape + field.size());
}

}  // namespace hexglass::dump
