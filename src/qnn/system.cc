#include "qnn/system.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/os.h"
#include "qnn/system_api.h"

namespace hexglass::qnn {
namespace {

// A data type's low byte is its width in bits, written in decimal digits.
uint32_t bits_of(api::DataType type) {
  const auto code = static_cast<uint32_t>(type);
  return type == api::DataType::bfloat16 ? 16 : (code >> 4 & 0xF) * 10 + (code & 0xF);
}

std::vector<StoredTensor> stored_tensors(std::span<const api::Tensor> tensors) {
  std::vector<StoredTensor> result;
  for (const api::Tensor& tensor : tensors) {
    const bool is_encoded = tensor.encoding.is_defined == 1 && tensor.encoding.kind == api::Encoding::of_tensor;
    const bool has_flags = tensor.version >= 2 && tensor.dynamic_dimensions != nullptr;
    const std::span flags(tensor.dynamic_dimensions, has_flags ? tensor.rank : 0);
    result.push_back({tensor.name,
                      tensor.id,
                      tensor.data_type,
                      {tensor.dimensions, tensor.dimensions + tensor.rank},
                      is_encoded ? std::optional(tensor.encoding.per_tensor) : std::nullopt,
                      std::ranges::any_of(flags, std::identity())});
  }
  return result;
}

StoredGraph stored_graph(const api::GraphInfo& info) {
  constexpr uint32_t kMebibyte = 1 << 20;
  StoredGraph graph{info.name, stored_tensors({info.inputs, info.input_count}),
                    stored_tensors({info.outputs, info.output_count})};
  if (info.version < 3 || info.blob == nullptr || info.blob_size < sizeof(api::HtpGraphBlob)) return graph;
  graph.spill_fill_bytes = info.blob->spill_fill_bytes;
  graph.vtcm_mb = static_cast<int>(info.blob->vtcm < kMebibyte ? info.blob->vtcm : info.blob->vtcm / kMebibyte);
  return graph;
}

}  // namespace

size_t StoredTensor::element_size() const { return bits_of(data_type) / 8; }

uint64_t StoredTensor::element_count() const {
  return std::accumulate(dimensions.begin(), dimensions.end(), uint64_t{1}, std::multiplies());
}

std::string StoredTensor::type_name() const {
  static const std::map<uint32_t, std::string> kFamilies = {
      {0, "int"}, {1, "uint"}, {2, "float"}, {3, "sfixed"}, {4, "ufixed"}};
  if (data_type == api::DataType::bool8) return "bool";
  if (data_type == api::DataType::bfloat16) return "bfloat16";
  const auto family = kFamilies.find(static_cast<uint32_t>(data_type) >> 8);
  return family == kFamilies.end() ? "unknown" : fmt::format("{}{}", family->second, bits_of(data_type));
}

std::string Binary::chip_label() const {
  const std::optional<Chip> chip = find_chip(soc_model);
  return chip        ? fmt::format("{} (v{})", chip->label(), chip->arch)
         : arch != 0 ? fmt::format("v{}", arch)
                     : "an unnamed chip";
}

std::optional<std::string> Binary::obstacle_for(const Chip& chip) const {
  if (arch > chip.arch)
    return fmt::format("it was compiled for {}, which is newer than {} (v{})", chip_label(), chip.label(), chip.arch);
  const auto is_float = [](const StoredTensor& tensor) { return tensor.type_name().starts_with("float"); };
  const std::optional<Chip> own = find_chip(soc_model);
  for (const StoredGraph& graph : graphs) {
    if (graph.vtcm_mb > chip.vtcm_mb && chip.soc_model != soc_model) {
      return fmt::format("it uses {} MiB of on-chip memory, and {} has {}", graph.vtcm_mb, chip.label(), chip.vtcm_mb);
    }
    if (!chip.has_float && own && own->has_float && std::ranges::any_of(graph.inputs, is_float)) {
      return fmt::format("it takes floats, and the NPU of {} has none", chip.label());
    }
  }
  return std::nullopt;
}

System::System(const std::filesystem::path& path) {
  const auto* provider = static_cast<const api::SystemProvider*>(load(path, "QnnSystemInterface_getProviders"));
  if (provider->version.major != 1)
    fail("'{}' has system API {}, and Hexglass needs 1", text_of(path), provider->version.major);
  table_ = {provider + 1, provider->version.minor};
}

Binary System::read(const Log& log, const Bytes& bytes) const {
  api::Handle handle = nullptr;
  call(log, api::kSystemContextCreate, &handle);
  const Owned reader(*this, api::kSystemContextFree, handle);
  const api::BinaryInfo* info = nullptr;
  call(log, api::kSystemContextGetMetadata, handle, bytes.view.data(), bytes.view.size(), &info);
  if (info->version > 3) fail("its description has version {}, and Hexglass reads up to 3", info->version);

  Binary binary{bytes, info->build_id != nullptr ? info->build_id : ""};
  const bool is_new = info->version == 3;
  if (is_new) binary.soc_model = static_cast<int>(info->since_3.soc_model);
  const api::Version version = info->since_3.blob_version;
  binary.can_be_mapped = is_new && std::tie(version.major, version.minor, version.patch) >= std::tuple(3U, 3U, 3U);
  if (is_new && info->since_3.blob != nullptr) binary.arch = static_cast<int>(info->since_3.blob->arch);
  for (const api::GraphInfo& graph : is_new ? std::span(info->since_3.graphs, info->since_3.graph_count)
                                            : std::span(info->before_3.graphs, info->before_3.graph_count)) {
    binary.graphs.push_back(stored_graph(graph));
  }
  return binary;
}

std::vector<Binary> System::read_all(const Log& log, const Bytes& bytes) const {
  if (!bytes.text().starts_with("PK")) return {read(log, bytes)};
  api::Handle handle = nullptr;
  call(log, api::kDlcCreateFromBinary, nullptr, bytes.view.data(), bytes.view.size(), &handle);
  // The records live in the archive, and the archive in the bytes.
  const auto archive = std::make_shared<std::pair<Bytes, Owned>>(bytes, Owned(*this, api::kDlcFree, handle));
  api::Handle* records = nullptr;
  uint32_t count = 0;
  call(log, api::kDlcGetRecords, handle, api::kHtpContextRecord, 0, &records, &count);
  std::vector<Binary> binaries;
  for (api::Handle record : std::span(records, count)) {
    const std::byte* data = nullptr;
    uint64_t size = 0;
    call(log, api::kDlcMapRecord, record, &data, &size);
    binaries.push_back(read(log, {{data, size}, archive}));
  }
  if (binaries.empty()) fail("it is an archive that holds no context for HTP");
  return binaries;
}

Owned System::new_archive(const Log& log) const {
  api::Handle handle = nullptr;
  call(log, api::kDlcCreate, nullptr, os::narrow_path(std::filesystem::temp_directory_path()).c_str(), &handle);
  return {*this, api::kDlcFree, handle};
}

Bytes System::archive_bytes(const Log& log, const Owned& archive) const {
  uint64_t size = 0;
  call(log, api::kDlcGetBinarySize, archive.get(), &size);
  std::string content(size, '\0');
  call(log, api::kDlcGetBinary, archive.get(), content.data(), content.size(), &size);
  content.resize(size);
  return Bytes::of(std::move(content));
}

}  // namespace hexglass::qnn
