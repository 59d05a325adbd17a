#pragma once

#include <thread>

#include "session/session.h"

namespace hexglass {

// What passes between a Piece and the provider of a child session that it opens. The host hands a provider nothing but
// text, so the child gets a token for this as its one option.
struct ChildLink {
  std::shared_ptr<SharedSession> session;
  // The application's, which is alive whenever a child is created or run.
  Log log;
  // Goes before the names of the child's partitions.
  std::string name;
  Recipe recipe;
  // Counts the Piece's runs, whatever their shapes.
  std::shared_ptr<const std::atomic<int64_t>> dump_step;

  // See mark_masks.
  std::set<std::string> mask_outputs;
  // For a repair, which wants no trace of it.
  bool is_trial = false;

  // The child leaves it here.
  Plan plan;

  // The host would pass on only a sentence, wrapped in its own words. A child works on its caller's thread.
  void leave_failure(std::exception_ptr failure) {
    const std::lock_guard lock(mutex);
    failures[std::this_thread::get_id()] = std::move(failure);
  }
  std::exception_ptr take_failure() {
    const std::lock_guard lock(mutex);
    const auto entry = failures.extract(std::this_thread::get_id());
    return entry ? entry.mapped() : nullptr;
  }

  void leave_findings(const Findings& found) {
    const std::lock_guard lock(mutex);
    findings[std::this_thread::get_id()].append(found);
  }
  Findings take_findings() {
    const std::lock_guard lock(mutex);
    auto entry = findings.extract(std::this_thread::get_id());
    return entry ? std::move(entry.mapped()) : Findings();
  }

  std::mutex mutex;
  std::map<std::thread::id, Findings> findings;
  std::map<std::thread::id, std::exception_ptr> failures;
};

}  // namespace hexglass
