// Writes messages in protobuf's wire format. Linking protobuf itself would clash with the host's copy.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace hexglass {

// Each call appends one field, by its number. Repeated fields are appended one by one.
class ProtoMessage {
 public:
  ProtoMessage& integer(int field, int64_t number);
  ProtoMessage& real(int field, float number);
  ProtoMessage& text(int field, std::string_view content);
  ProtoMessage& bytes(int field, std::span<const std::byte> content);
  ProtoMessage& message(int field, const ProtoMessage& inner) { return text(field, inner.encoded_); }

  const std::string& encoded() const& { return encoded_; }
  std::string encoded() && { return std::move(encoded_); }

 private:
  void append_varint(uint64_t number);

  std::string encoded_;
};

}  // namespace hexglass
