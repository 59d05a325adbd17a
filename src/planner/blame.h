#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "qnn/messages.h"

namespace hexglass {

// The units [begin, end) of a partition, which fail to compile on their own.
struct Culprit {
  size_t begin, end;
  qnn::CallFailed failure;
  // Set if the units before this one compile, and so do those from it on: they fail only together.
  std::optional<size_t> cut;
};

// Compiles the units [begin, end) alone, and gives the failure if there is one.
using Trial = std::function<std::optional<qnn::CallFailed>(size_t begin, size_t end)>;

// Narrows a failure by halving, since the op that the backend names is often the wrong one. A culprit of several units
// with no cut is as far as the search got before `has_time` turned false.
std::vector<Culprit> narrow(Culprit suspect, const Trial& trial, const std::function<bool()>& has_time);

}  // namespace hexglass
