#include "qnn/marshal.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "base/error.h"

namespace hexglass::qnn {

api::DataType data_type_of(const TensorType& tensor) {
  switch (tensor.type) {
    case ElementType::float32: return api::DataType::float32;
    case ElementType::float16: return api::DataType::float16;
    case ElementType::bfloat16: return api::DataType::bfloat16;
    case ElementType::int32: return tensor.encoding ? api::DataType::signed_fixed_32 : api::DataType::int32;
    // Within 31 bits the two are the same.
    case ElementType::uint64:
    case ElementType::int64: return api::DataType::int64;
    case ElementType::uint8: return api::DataType::unsigned_fixed_8;
    case ElementType::int8: return api::DataType::signed_fixed_8;
    case ElementType::uint16: return api::DataType::unsigned_fixed_16;
    case ElementType::int16: return api::DataType::signed_fixed_16;
    case ElementType::uint32: return api::DataType::uint32;
    case ElementType::boolean: return api::DataType::bool8;
    default: refuse("it works on {}, which HTP does not have", tensor.type);
  }
}

api::Scalar scalar_of(const Param& param) {
  if (const auto* flag = std::get_if<bool>(&param)) return {api::DataType::bool8, *flag ? 1U : 0U};
  if (const auto* number = std::get_if<uint32_t>(&param)) return {api::DataType::uint32, *number};
  if (const auto* number = std::get_if<int32_t>(&param))
    return {api::DataType::int32, std::bit_cast<uint32_t>(*number)};
  return {api::DataType::float32, std::bit_cast<uint32_t>(std::get<float>(param))};
}

TensorDescription::TensorDescription(std::string name, const TensorType& tensor, api::TensorKind kind)
    : name_(std::move(name)), dimensions_(tensor.shape.begin(), tensor.shape.end()) {
  if (dimensions_.empty()) dimensions_.push_back(1);
  tensor_.name = name_.c_str();
  tensor_.kind = kind;
  tensor_.data_type = data_type_of(tensor);
  tensor_.rank = dimensions_.size();
  tensor_.dimensions = dimensions_.data();
  if (tensor.encoding) describe_encoding(*tensor.encoding, tensor.type);
}

void TensorDescription::describe_encoding(const Encoding& encoding, ElementType type) {
  for (size_t i = 0; i < encoding.scales.size(); ++i) {
    pairs_.push_back({encoding.scales[i], encoding.block.empty()
                                              ? -encoding.zero_points[i]
                                              : std::bit_cast<int32_t>(0 - encoding.block_zero_points[i])});
  }
  const auto count = static_cast<uint32_t>(pairs_.size());
  const auto axis = static_cast<int32_t>(encoding.axis);
  const auto bits = static_cast<uint32_t>(encoding.bits != 0 ? encoding.bits : 8 * element_size(type));
  api::Encoding& described = tensor_.encoding;
  described.is_defined = 1;
  if (axis < 0) {
    described.kind = api::Encoding::of_tensor;
    described.per_tensor = pairs_[0];
  } else if (!encoding.block.empty()) {
    block_.assign(encoding.block.begin(), encoding.block.end());
    // The binary then holds no offsets, which are half of a block's overhead.
    if (bits == 4 && std::ranges::count(encoding.block_zero_points, 0) == count) {
      described.kind = api::Encoding::of_nibble_blocks;
      described.nibble_blocks = {block_.data(), pairs_.data()};
    } else {
      described.kind = api::Encoding::of_blocks;
      described.per_block = {bits, block_.data(), pairs_.data()};
    }
  } else if (encoding.bits != 0) {
    scales_ = encoding.scales;
    described.kind = api::Encoding::narrow_of_axis;
    described.narrow_per_axis = {bits, axis, count, scales_.data(), nullptr};
  } else {
    described.kind = api::Encoding::of_axis;
    described.per_axis = {axis, count, pairs_.data()};
  }
}

void TensorDescription::attach(Bytes data) {
  data_ = std::move(data);
  tensor_.kind = api::TensorKind::constant;
  tensor_.data = data_.view.data();
  tensor_.data_size = data_.view.size();
}

void TensorDescription::attach_for_validation(const Constant& constant) {
  constexpr int64_t kSmall = 4096;
  if (constant.size() <= kSmall || constant.type() == ElementType::int32) return attach(constant.bytes());
  // Pages from calloc cost nothing until they are touched.
  const size_t size = constant.tensor().bytes();
  const std::shared_ptr<void> zeros(std::calloc(size, 1), std::free);
  if (!zeros) throw std::bad_alloc();
  attach({{static_cast<const std::byte*>(zeros.get()), size}, zeros});
}

OpDescription::OpDescription(const Op& op, std::string name) : op_(op), name_(std::move(name)) {
  if (const size_t end = op.custom_name.find(kPackageSeparator); end != std::string::npos)
    package_ = op.custom_name.substr(0, end);
  for (const auto& [key, param] : op.params) {
    api::Param& described = params_.emplace_back();
    described.name = key.c_str();
    if (const auto* list = std::get_if<Constant>(&param)) {
      TensorDescription& tensor =
          param_tensors_.emplace_back(fmt::format("{}.{}", name_, key), list->tensor(), api::TensorKind::constant);
      tensor.attach(list->bytes());
      described.is_tensor = 1;
      described.tensor = tensor.get();
    } else {
      described.scalar = scalar_of(param);
    }
  }
}

api::OpConfig OpDescription::config(const std::function<api::Tensor(TensorId)>& describe_tensor) {
  for (const TensorId id : op_.inputs) inputs_.push_back(describe_tensor(id));
  for (const TensorId id : op_.outputs) outputs_.push_back(describe_tensor(id));
  return {.name = name_.c_str(),
          .package = package_.empty() ? api::OpConfig().package : package_.c_str(),
          .type = package_.empty() ? format_as(op_.type)
                                   : op_.custom_name.c_str() + package_.size() + kPackageSeparator.size(),
          .param_count = static_cast<uint32_t>(params_.size()),
          .params = params_.data(),
          .input_count = static_cast<uint32_t>(inputs_.size()),
          .inputs = inputs_.data(),
          .output_count = static_cast<uint32_t>(outputs_.size()),
          .outputs = outputs_.data()};
}

}  // namespace hexglass::qnn
