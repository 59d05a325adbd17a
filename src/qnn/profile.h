#pragma once

#include <chrono>
#include <optional>

#include "qnn/backend.h"

namespace hexglass::qnn {

enum class ProfileLevel { off, basic, detailed, optrace };

struct Event {
  uint32_t type = 0, unit = 0;
  uint64_t value = 0;
  std::string identifier;
  std::vector<Event> children;
  // Only where the value is an object.
  std::string object, file_name;
  uint64_t timestamp = 0;
};

// One step in the life of a graph, and what the backend says of it.
struct Profiled {
  using Clock = std::chrono::steady_clock;
  // Numbered as in QNN's profile files.
  enum class Step : uint32_t { execute = 1, finalize = 2, load = 4, compose = 7 } step;
  Clock::time_point start = Clock::now(), end;
  std::vector<Event> events;
};

// The compiler's prediction of one run. It is not a measurement.
struct Estimate {
  uint64_t cycles = 0;
  uint64_t cycles_low = 0;
  uint64_t cycles_high = 0;
  uint64_t microseconds = 0;
  // Ops that the estimator has no cost for, and so counts as free.
  uint64_t unpriced_ops = 0;
  uint64_t ddr_read_bytes = 0;
  uint64_t ddr_written_bytes = 0;
};

// From the events of QnnGraph_finalize. The compiler makes estimates for only a few chips.
std::optional<Estimate> estimate_in(const std::vector<Event>& events);

// Collects the events of the call that it is passed to. At the level `off` its handle is null.
class Profile {
 public:
  Profile(const Log& log, const Backend& backend, ProfileLevel level);

  api::Handle handle() const { return handle_.get(); }
  // Ends `step`, which the latest call was.
  Profiled finish(const Log& log, Profiled step) const;

 private:
  std::vector<Event> read(const Log& log, std::span<const uint64_t> ids) const;

  Library library_;
  Owned handle_;
};

// The file that Qualcomm's qnn-profile-viewer reads.
class ProfileFile {
 public:
  ProfileFile(const Log& log, const Backend& backend, const std::filesystem::path& path);

  void write(const Log& log, const std::string& graph, const Profiled& step) const;

 private:
  System system_;
  std::string name_, folder_;
  Owned handle_;
};

}  // namespace hexglass::qnn
