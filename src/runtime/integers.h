// HTP computes with int32. These are the host's part in that, at the edges of a graph.
#pragma once

#include "runtime/run.h"

namespace hexglass {

// Of an input of a wide integer type. Throws an AlarmedFailure if a number does not fit.
std::vector<int32_t> as_int32(const std::string& name, const Buffer<const void>& input, Reach& reach);
void widen_into(const Buffer<void>& output, const std::vector<int32_t>& numbers);

// For an output of a graph that converts wide integers itself, as a precompiled one does. Mends the lowest int32, and
// throws if numbers seem to have lost digits.
void check_converted(const std::string& name, const Buffer<void>& output);

}  // namespace hexglass
