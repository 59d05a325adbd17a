#include "qnn/profile.h"

namespace hexglass::qnn {
namespace {

// The values of all events, at any depth, by type.
void collect(const Log& log, const Library& library, std::span<const uint64_t> events,
             std::map<uint32_t, uint64_t>& values) {
  for (const uint64_t event : events) {
    api::EventData data{};
    library.call(log, api::kProfileGetEventData, event, &data);
    values.emplace(data.type, data.value);
    const uint64_t* children = nullptr;
    uint32_t count = 0;
    library.call(log, api::kProfileGetSubEvents, event, &children, &count);
    collect(log, library, {children, count}, values);
  }
}

}  // namespace

Profile::Profile(const Log& log, const Backend& backend) : library_(backend.library()) {
  api::Handle handle = nullptr;
  library_.call(log, api::kProfileCreate, backend.handle(), api::kBasicProfile, &handle);
  handle_ = Owned(library_, api::kProfileFree, handle);
}

std::optional<Estimate> Profile::estimate(const Log& log) const {
  enum EventType : uint32_t { cycles = 2006, cycles_low, cycles_high, unpriced_ops = 2017, microseconds = 2019 };
  const uint64_t* events = nullptr;
  uint32_t count = 0;
  library_.call(log, api::kProfileGetEvents, handle(), &events, &count);
  std::map<uint32_t, uint64_t> values;
  collect(log, library_, {events, count}, values);
  if (!values.contains(cycles)) return std::nullopt;
  return Estimate{values[cycles], values[cycles_low], values[cycles_high], values[microseconds], values[unpriced_ops]};
}

}  // namespace hexglass::qnn
