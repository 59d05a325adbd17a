// What the Python package asks the plugin, so that no rule is written twice. python/hexglass/base/native.py is the
// other end. The two ship together, so this is no stable interface. It needs no ONNX Runtime.
#include <charconv>
#include <map>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "dump/store.h"
#include "graph/quantization.h"
#include "plugin/usage.h"
#include "program/guards.h"
#include "qnn/chip_names.h"
#include "qnn/dsp.h"
#include "qnn/library.h"
#include "qnn/search.h"
#include "runtime/agreement.h"

namespace hexglass::commands {
namespace {

using nlohmann::json;
using Buffers = const void* const*;

template <typename Value>
json or_null(const std::optional<Value>& value) {
  return value ? json(*value) : json();
}

// JSON has no infinities, so figures travel as text.
json figure_to_json(std::optional<double> figure) { return figure ? json(fmt::to_string(*figure)) : json(); }

double figure_from_json(const std::string& text) {
  double figure = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), figure).ec != std::errc())
    fail("'{}' is no number", text);
  return figure;
}

// A path need not be UTF-8, so it travels as a list of bytes.
json path_to_json(const std::filesystem::path& path) {
  const std::string text = text_of(path);
  return std::vector<uint8_t>(text.begin(), text.end());
}

std::filesystem::path path_from_json(const std::vector<uint8_t>& bytes) {
  return path_of(std::string(bytes.begin(), bytes.end()));
}

TypedBuffer buffer_from_json(const json& tensor, const void* data) {
  return {{tensor.at("type").get<ElementType>(), tensor.at("shape").get<Shape>()}, data};
}

json answer_agreement(const json& question, Buffers buffers) {
  const Agreement found = compare_with_cpu(buffer_from_json(question.at("actual"), buffers[0]),
                                           buffer_from_json(question.at("expected"), buffers[1]),
                                           {figure_from_json(question.at("min_sqnr"))});
  return {{"fault", or_null(found.fault)},
          {"exact", found.is_exact},
          {"sqnr_db", figure_to_json(found.sqnr_db)},
          {"worst_slice_db", figure_to_json(found.worst_slice_db)},
          {"has_wrong_slice", found.has_wrong_slice},
          {"cosine", figure_to_json(found.cosine)},
          {"max_abs_error", figure_to_json(found.max_abs_error)},
          {"not_compared", found.not_compared}};
}

json answer_min_sqnr(const json& question, Buffers /*buffers*/) { return default_min_sqnr(question.at("quantised")); }

json answer_backend_folder(const json& question, Buffers /*buffers*/) {
  std::vector<std::filesystem::path> packages;
  for (const json& folder : question.at("package_folders")) packages.push_back(path_from_json(folder));
  return path_to_json(qnn::folder_holding(qnn::kHtpLibraryName, qnn::library_folders(packages)).value_or(""));
}

json answer_is_passed_over(const json& /*question*/, Buffers /*buffers*/) {
  return usage().has_reserved_name && !usage().has_served_a_session;
}

json answer_dsp_checks(const json& question, Buffers /*buffers*/) {
  json checks = json::array();
  for (const qnn::DspCheck& check :
       qnn::dsp_checks(path_from_json(question.at("backend_folder")), path_from_json(question.at("devices")))) {
    checks.push_back({{"name", check.name}, {"ok", check.is_ok}, {"finding", check.finding}});
  }
  return checks;
}

json answer_is_simulator(const json& /*question*/, Buffers /*buffers*/) { return qnn::is_simulator(); }

json answer_chips(const json& /*question*/, Buffers /*buffers*/) {
  json chips = json::array();
  for (const qnn::Chip& chip : qnn::all_chips()) {
    chips.push_back({{"soc_model", chip.soc_model},
                     {"names", qnn::names_of(chip)},
                     {"htp_arch", chip.arch},
                     {"vtcm_mb", chip.vtcm_mb},
                     {"has_floats", chip.has_float}});
  }
  return chips;
}

json answer_guards(const json& /*question*/, Buffers /*buffers*/) {
  json chips = json::object();
  for (const Guard& guard : all_guards()) chips[std::string(guard.id)] = guard.chips;
  return chips;
}

json answer_dump_file_name(const json& question, Buffers /*buffers*/) {
  return dump::value_file_name(question.at("name"), question.at("count"));
}

json answer_quantised_operands(const json& question, Buffers /*buffers*/) {
  Node node;
  node.op_type = question.at("op_type");
  node.domain = question.at("domain");
  node.inputs.resize(question.at("inputs"));
  const QuantizedOperands operands = quantized_operands(node);
  return {{"inputs", operands.inputs}, {"output_scale", or_null(operands.output_scale)}};
}

json reply_to(const char* topic, const char* question, Buffers buffers) try {
  static const std::map<std::string_view, json (*)(const json&, Buffers)> kTopics = {
      {"agreement", answer_agreement},
      {"min_sqnr", answer_min_sqnr},
      {"backend_folder", answer_backend_folder},
      {"dsp_checks", answer_dsp_checks},
      {"dump_file_name", answer_dump_file_name},
      {"quantised_operands", answer_quantised_operands},
      {"is_passed_over", answer_is_passed_over},
      {"is_simulator", answer_is_simulator},
      {"guards", answer_guards},
      {"chips", answer_chips}};
  const auto found = kTopics.find(topic);
  if (found == kTopics.end()) fail("it knows no such topic");
  return {{"answer", found->second(json::parse(question), buffers)}};
} catch (const std::exception& error) {
  return {{"error", error.what()}};
}

}  // namespace
}  // namespace hexglass::commands

// NOLINTBEGIN(readability-identifier-naming): named like the exports for ONNX Runtime

// `question` is JSON, and `buffers` holds the tensors that it describes. Gives {"answer": ...} or {"error": "..."}, for
// HexglassRelease; or null if memory ran out.
extern "C" [[gnu::visibility("default")]] char* HexglassAsk(const char* topic, const char* question,
                                                            const void* const* buffers) noexcept try {
  const std::string text = hexglass::commands::reply_to(topic, question, buffers)
                               .dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  char* reply = new char[text.size() + 1]();
  text.copy(reply, text.size());
  return reply;
} catch (const std::bad_alloc&) {
  return nullptr;
}

extern "C" [[gnu::visibility("default")]] void HexglassRelease(const char* reply) noexcept { delete[] reply; }
// NOLINTEND(readability-identifier-naming)
