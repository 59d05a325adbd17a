// Four fields of one message do not justify linking protobuf, which would clash with the host's.
#include "base/error.h"
#include "dump/store.h"

namespace hexglass::dump {
namespace {

enum Field { kDims = 1, kDataType = 2, kName = 8, kRawData = 9 };

void append_varint(std::string& message, uint64_t number) {
  for (; number >= 0x80; number >>= 7) message += static_cast<char>(number | 0x80);
  message += static_cast<char>(number);
}

void append_number(std::string& message, Field field, uint64_t number) {
  append_varint(message, field << 3);
  append_varint(message, number);
}

void append_bytes(std::string& message, Field field, std::span<const std::byte> bytes) {
  append_varint(message, field << 3 | 2);
  append_varint(message, bytes.size());
  message.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

}  // namespace

std::string tensor_proto(const std::string& name, const Constant& value) {
  if (!fits_int32(value.tensor().bytes()))
    fail("'{}' is {}, and a TensorProto holds less than 2 GiB", name, value.tensor());
  std::string message;
  for (const int64_t extent : value.shape()) append_number(message, kDims, extent);
  append_number(message, kDataType, static_cast<uint64_t>(value.type()));
  append_bytes(message, kName, std::as_bytes(std::span(name)));
  append_bytes(message, kRawData, value.bytes().view);
  return message;
}

bool is_tensor_proto_of(const std::filesystem::path& file, const std::string& name) {
  constexpr size_t kLongestTypeAndShape = 1024;
  std::string field;
  append_bytes(field, kName, std::as_bytes(std::span(name)));
  return file_holds(file, field, kLongestTypeAndShape + field.size());
}

}  // namespace hexglass::dump
