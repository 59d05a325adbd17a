#include "precompiled/context_node.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"

namespace hexglass {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(IntegerProof::Interval, low, high)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(IntegerProof::Step, rule, operands, known, name)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(IntegerProof, steps)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Watch::Edge, name, node, is_mask)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Watch::Spot, node)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Watch, inputs, outputs, sentinels, may_overflow, integers)

namespace {

constexpr int kNotesVersion = 1;
constexpr const char* kNotesFormat = "hexglass-context";

std::string_view text_attribute(const Node& node, const std::string& name) {
  const auto* text = node.attribute<std::string>(name);
  return text != nullptr ? std::string_view(*text) : "";
}

int64_t number_attribute(const Node& node, const std::string& name, int64_t fallback) {
  const auto* number = node.attribute<int64_t>(name);
  return number != nullptr ? *number : fallback;
}

// Anyone may put any text there.
ContextNotes parse_notes(std::string_view text) try {
  constexpr size_t kLongest = 1 << 20;
  const auto json = nlohmann::json::parse(text.substr(0, kLongest), nullptr, /*allow_exceptions=*/false);
  if (!json.is_object() || !json.contains("format") || json["format"] != kNotesFormat) return {};
  if (json.at("version").get<int>() > kNotesVersion) fail("it was written by a newer Hexglass");
  ContextNotes notes{.checksum = json.value("checksum", ""),
                     .exact_outputs = json.at("exact_outputs").get<std::vector<std::string>>()};
  if (json.contains("size")) notes.size = json["size"].get<uint64_t>();
  if (!json.contains("watch")) return notes;
  const std::vector<IntegerProof::Step>& steps = notes.watch.emplace(json["watch"].get<Watch>()).integers.steps;
  for (size_t index = 0; index < steps.size(); ++index) {
    if (std::ranges::any_of(steps[index].operands, [&](size_t operand) { return operand >= index; }))
      fail("its attribute 'notes' is damaged");
  }
  return notes;
} catch (const nlohmann::json::exception&) {
  fail("its attribute 'notes' is damaged");
}

std::string notes_text(const ContextNotes& notes) {
  nlohmann::ordered_json json = {
      {"format", kNotesFormat}, {"version", kNotesVersion}, {"exact_outputs", notes.exact_outputs}};
  if (notes.size) json.update({{"size", *notes.size}, {"checksum", notes.checksum}});
  if (notes.watch) json["watch"] = nlohmann::json(*notes.watch);
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

bool is_context_node(const Node& node) {
  const std::string source = lower_case(text_attribute(node, "source"));
  return node.op_type == "EPContext" && node.domain == "com.microsoft" &&
         (source == "qnnexecutionprovider" || source == "qnn" || source == "qairtexport");
}

bool has_context_nodes(const Graph& graph) {
  return std::ranges::any_of(graph.nodes,
                             [](const Node& node) { return is_context_node(node) && node.provider.empty(); });
}

std::filesystem::path file_within(const std::filesystem::path& folder, std::string_view name) {
  const std::filesystem::path relative = path_of(name).lexically_normal();
  if (name.empty() || name.find('\0') != std::string_view::npos) fail("it names no file");
  if (relative.has_root_path() || *relative.begin() == "..")
    fail("its file '{}' lies outside the model's folder", name);
  return folder / relative;
}

std::optional<ContextNode> ContextNode::read(const Node& node) {
  if (!is_context_node(node)) return std::nullopt;
  if (lower_case(text_attribute(node, "ep_context_type")) == "dlc")
    fail("it is a model for Genie, which Hexglass does not drive");
  ContextNode result{
      .name = node.name,
      .is_main = number_attribute(node, "main_context", 1) != 0,
      .is_embedded = number_attribute(node, "embed_mode", 1) != 0,
      .content = {std::as_bytes(std::span(text_attribute(node, "ep_cache_context")))},
      .spill_fill_bytes = static_cast<uint64_t>(std::max<int64_t>(number_attribute(node, "max_size", 0), 0)),
      .sdk_version = std::string(text_attribute(node, "ep_sdk_version")),
      .notes = parse_notes(text_attribute(node, "notes"))};
  for (const std::string& pair : split(text_attribute(node, "io_name_overrides"), ';')) {
    const size_t equals = pair.find('=');
    if (equals != std::string::npos) result.value_names[pair.substr(equals + 1)] = pair.substr(0, equals);
  }
  return result;
}

std::map<std::string, std::variant<int64_t, Bytes>> ContextNode::attributes() const {
  // Whatever name the provider is registered under, onnxruntime-qnn loads only a few.
  std::map<std::string, std::variant<int64_t, Bytes>> all = {
      {"source", Bytes::of("QNNExecutionProvider")}, {"main_context", is_main ? 1 : 0},
      {"embed_mode", is_embedded ? 1 : 0},           {"is_multi_soc_ep_context", has_several_chips ? 1 : 0},
      {"ep_sdk_version", Bytes::of(sdk_version)},    {"partition_name", Bytes::of(partition_name)},
      {"notes", Bytes::of(notes_text(notes))}};
  if (is_main) all.insert({{"ep_cache_context", content}, {"max_size", static_cast<int64_t>(spill_fill_bytes)}});
  return all;
}

}  // namespace hexglass
