// What has come of a session's runs so far. docs/checks.md describes each field.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace hexglass {

struct RepairRecord {
  enum class Cure { none, rebuilt, headroom, without_rewrites, cpu_nodes, cpu };

  std::vector<std::string> nodes;
  // A key of Status::reasons.
  std::string cause;
  Cure cure = Cure::none;
  // What it has added to the Piece's Recipe.
  int headroom = 0;
  std::vector<std::string> disabled_rewrites, cpu_nodes;
  std::string message;
  bool is_from_cache = false;
};

struct Status {
  int64_t npu_runs = 0, cpu_runs = 0, checked_runs = 0, padded_runs = 0;
  // Of the elements that regions have given the NPU.
  double padded_share = 0;
  // How many runs the CPU has answered for each reason.
  std::map<std::string, int64_t> reasons;
  std::vector<RepairRecord> repairs;
  int repairs_under_way = 0;
};

}  // namespace hexglass
