#include "qnn/profile.h"

#include "base/os.h"
#include "qnn/configs.h"
#include "qnn/system_api.h"

namespace hexglass::qnn {
namespace {

void add_up(const std::vector<Event>& events, std::map<uint32_t, uint64_t>& by_type) {
  for (const Event& event : events) {
    by_type[event.type] += event.value;
    add_up(event.children, by_type);
  }
}

std::string text_or_empty(const char* text) { return text != nullptr ? text : ""; }

// `lists` keeps the result and its children alive.
const api::ProfileEvent* described(const std::vector<Event>& events,
                                   std::deque<std::vector<api::ProfileEvent>>& lists) {
  std::vector<api::ProfileEvent>& list = lists.emplace_back();
  for (const Event& event : events) {
    api::ProfileEvent& entry = list.emplace_back();
    entry.is_extended = event.unit == api::kObjectUnit ? 1 : 0;
    if (entry.is_extended != 0) {
      entry.extended = {1,
                        event.type,
                        event.unit,
                        event.object.data(),
                        event.object.size(),
                        event.file_name.c_str(),
                        event.timestamp,
                        event.identifier.c_str()};
    } else {
      entry.plain = {event.type, event.unit, event.value, event.identifier.c_str()};
    }
    entry.children = described(event.children, lists);
    entry.child_count = event.children.size();
  }
  return list.data();
}

}  // namespace

std::optional<Estimate> estimate_in(const std::vector<Event>& events) {
  enum Type : uint32_t {
    cycles = 2006,
    cycles_low,
    cycles_high,
    input_fill = 2011,
    inner_fill,
    inner_spill,
    output_spill = 2016,
    unpriced_ops,
    microseconds = 2019
  };
  std::map<uint32_t, uint64_t> values;
  add_up(events, values);
  if (!values.contains(cycles)) return std::nullopt;
  return Estimate{values[cycles],
                  values[cycles_low],
                  values[cycles_high],
                  values[microseconds],
                  values[unpriced_ops],
                  values[input_fill] + values[inner_fill],
                  values[inner_spill] + values[output_spill]};
}

Profile::Profile(const Log& log, const Backend& backend, ProfileLevel level) : library_(backend.library()) {
  if (level == ProfileLevel::off || backend.library().id() == api::BackendId::ir) return;
  api::Handle handle = nullptr;
  library_.call(log, api::kProfileCreate, backend.handle(), level == ProfileLevel::basic ? 1 : 2, &handle);
  handle_ = Owned(library_, api::kProfileFree, handle);
  if (level != ProfileLevel::optrace) return;
  library_.call(log, api::kProfileSetConfig, handle,
                Configs<char>({}, {{.option = api::kProfileOpTrace, .number = 1}}).list());
}

Profiled Profile::finish(const Log& log, Profiled step) const {
  step.end = Profiled::Clock::now();
  if (handle() == nullptr) return step;
  const uint64_t* ids = nullptr;
  uint32_t count = 0;
  library_.call(log, api::kProfileGetEvents, handle(), &ids, &count);
  step.events = read(log, {ids, count});
  return step;
}

std::vector<Event> Profile::read(const Log& log, std::span<const uint64_t> ids) const {
  std::vector<Event> events;
  for (const uint64_t id : ids) {
    api::EventData plain{};
    if (library_.ask(log, api::kProfileGetEventData, id, &plain).status == 0 && plain.unit != api::kObjectUnit) {
      events.push_back({plain.type, plain.unit, plain.value, text_or_empty(plain.identifier)});
    } else {
      api::ExtendedEventData data;
      library_.call(log, api::kProfileGetExtendedEventData, id, &data);
      const std::string object(static_cast<const char*>(data.object),
                               data.unit == api::kObjectUnit ? data.object_size : 0);
      events.push_back({data.type,
                        data.unit,
                        0,
                        text_or_empty(data.identifier),
                        {},
                        object,
                        object.empty() ? "" : text_or_empty(data.file_name),
                        data.timestamp});
    }
    const uint64_t* children = nullptr;
    uint32_t count = 0;
    library_.call(log, api::kProfileGetSubEvents, id, &children, &count);
    events.back().children = read(log, {children, count});
  }
  return events;
}

ProfileFile::ProfileFile(const Log& log, const Backend& backend, const std::filesystem::path& path)
    : system_(backend.system()), name_(os::narrow_path(std::filesystem::absolute(path).make_preferred())) {
  const size_t separator = name_.rfind(static_cast<char>(std::filesystem::path::preferred_separator));
  folder_ = name_.substr(0, std::max<size_t>(separator, 1));
  name_.erase(0, separator + 1);
  const api::ProfileHeader header{1, "Hexglass", HEXGLASS_VERSION, backend.build_id().c_str()};
  api::Handle handle = nullptr;
  system_.call(log, api::kProfileFileCreate, {1, name_.c_str(), folder_.c_str()}, &header, 1, &handle);
  handle_ = Owned(system_, api::kProfileFileFree, handle);
}

void ProfileFile::write(const Log& log, const std::string& graph, const Profiled& step) const {
  const auto microseconds = [](Profiled::Clock::time_point time) -> uint64_t {
    return time.time_since_epoch() / std::chrono::microseconds(1);
  };
  std::deque<std::vector<api::ProfileEvent>> lists;
  const api::ProfileRecord record{.start = microseconds(step.start),
                                  .stop = microseconds(step.end),
                                  .method = static_cast<uint32_t>(step.step),
                                  .graph = graph.c_str(),
                                  .events = described(step.events, lists),
                                  .event_count = static_cast<uint32_t>(step.events.size())};
  const api::ProfileRecord* records = &record;
  system_.call(log, api::kProfileFileWrite, handle_.get(), &records, 1);
}

}  // namespace hexglass::qnn
