#include "runtime/profiler.h"

#include <array>

#include "qnn/system_api.h"

namespace hexglass {
namespace {

std::string_view type_name(const qnn::Event& event) {
  constexpr uint32_t kFirstOfBackend = 1000;
  static const std::map<uint32_t, std::string_view> kNames = {{100, "INIT"},
                                                              {300, "FINALIZE"},
                                                              {400, "EXECUTE"},
                                                              {404, "NODE"},
                                                              {405, "EXECUTE QUEUE WAIT"},
                                                              {406, "EXECUTE PREPROCESS"},
                                                              {407, "EXECUTE DEVICE"},
                                                              {408, "EXECUTE POSTPROCESS"},
                                                              {500, "DE-INIT"},
                                                              {600, "TRACE"}};
  return kNames.contains(event.type) ? kNames.at(event.type) : event.type >= kFirstOfBackend ? "BACKEND" : "UNKNOWN";
}

// Node names are the model's, and a spreadsheet must not take one for a formula.
std::string csv_text(std::string_view text) {
  std::string field = text.find_first_of("=+-@\t\r") == 0 ? "'" : "";
  for (const char letter : text) field.append(letter == '"' ? 2 : 1, letter);
  return text.find_first_of(",\"\r\n") == std::string_view::npos ? field : '"' + field + '"';
}

// Puts the last source node's name in place of the op's in "<op>:OpId_7 (cycles)", and adds the event's rows.
void name_and_list(std::vector<qnn::Event>& events, const char* level, const OpOrigins& origins, bool lists_sources,
                   std::string& rows) {
  for (qnn::Event& event : events) {
    const auto origin = origins.find(event.identifier.substr(0, event.identifier.find(':')));
    const std::vector<std::string> nodes = origin == origins.end() ? std::vector<std::string>() : origin->second;
    if (!nodes.empty()) event.identifier.replace(0, origin->first.size(), nodes.back());
    rows += fmt::format("{},{},{},{},BACKEND,{},{}", event.timestamp, type_name(event), event.value, unit_name(event),
                        level, csv_text(event.identifier));
    rows += lists_sources ? fmt::format(",{}\n", csv_text(fmt::to_string(fmt::join(nodes, ";")))) : "\n";
    name_and_list(event.children, "SUB-EVENT", origins, lists_sources, rows);
  }
}

constexpr std::string_view kCsvColumns =
    "Msg Timestamp,Message,Time,Unit of Measurement,Timing Source,Event Level,Event Identifier";

Purpose csv_purpose() {
  return {"a profile", [](const std::filesystem::path& path) { return file_begins_with(path, kCsvColumns); },
          /*is_written_in_place=*/true};
}

// The log names its application, after the length of that name.
Purpose profile_log_purpose() {
  using namespace std::string_view_literals;
  return {"a profile's log",
          [](const std::filesystem::path& path) { return file_holds(path, "\x08\0\0\0Hexglass\0"sv); },
          /*is_written_in_place=*/true};
}

void honour_file_option(const std::function<void()>& step) try { step(); } catch (const Error& error) {
  fail(ErrorCause::file, "The option 'profiling_file_path' cannot be honoured: {}.", error.what());
}

}  // namespace

std::string_view unit_name(const qnn::Event& event) {
  static constexpr std::array kNames = {"UNKNOWN", "US", "BYTES", "CYCLES", "COUNT", "OBJECT", "NONE"};
  return kNames[event.unit < kNames.size() ? event.unit : 0];
}

void Profiler::configure(ProfilerSettings settings, std::shared_ptr<const Outputs> outputs) {
  settings_ = std::move(settings);
  outputs_ = std::move(outputs);
  if (settings_.level == qnn::ProfileLevel::off) settings_.csv_path.reset();
}

void Profiler::open(const Log& log, const qnn::Backend& backend) {
  if (!settings_.csv_path) return;
  std::filesystem::path beside = *settings_.csv_path;
  beside.replace_extension() += "_qnn.log";
  bool has_log = backend.system().has(qnn::api::kProfileFileCreate);
  honour_file_option([&] {
    outputs_->check(*settings_.csv_path, csv_purpose());
    // It would land in a folder such as /dev.
    has_log = has_log && !os::is_stream(*settings_.csv_path);
    if (has_log) outputs_->check(beside, profile_log_purpose());
    add_rows("");
  });
  if (has_log) file_.emplace(log, backend, beside);
}

void Profiler::add_rows(std::string_view rows) {
  const std::filesystem::path& path = settings_.csv_path.value();
  const std::string header = fmt::format("{}{}\n", kCsvColumns, settings_.lists_source_nodes ? ",ONNX Source Ops" : "");
  if (!stream_ && os::is_stream(path)) stream_.emplace(path).write(header);
  if (stream_) return stream_->write(rows);
  outputs_->check(path, csv_purpose());
  os::append(path, header, rows);
}

qnn::ProfileLevel Profiler::level() const {
  const std::lock_guard lock(mutex_);
  return std::max(settings_.level, listeners_.empty() ? qnn::ProfileLevel::off : qnn::ProfileLevel::basic);
}

bool Profiler::has_destination() const {
  const std::lock_guard lock(mutex_);
  return settings_.csv_path || !listeners_.empty();
}

void Profiler::record(const Log& log, const std::string& graph, qnn::Profiled step, const OpOrigins& origins) {
  const std::lock_guard lock(mutex_);
  // Qualcomm's viewer pairs these with the graph's own names.
  if (file_) file_->write(log, graph, step);
  std::string rows;
  name_and_list(step.events, "ROOT", origins, settings_.lists_source_nodes, rows);
  if (settings_.csv_path) honour_file_option([&] { add_rows(rows); });
  for (const auto& entry : listeners_) entry.second(graph, step);
}

void Profiler::listen(const void* owner, Listener listener) {
  const std::lock_guard lock(mutex_);
  listeners_[owner] = std::move(listener);
}

void Profiler::stop_listening(const void* owner) {
  const std::lock_guard lock(mutex_);
  listeners_.erase(owner);
}

}  // namespace hexglass
