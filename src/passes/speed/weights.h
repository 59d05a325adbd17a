// New weights from old ones. Like any derived constant, they are computed only when the compiler takes them.
#pragma once

#include "program/builder.h"

namespace hexglass {

// Float weights, each multiplied by the one of `factors` that belongs to its place on `axis`, or by the only one.
Value scaled_weights(Value weights, int64_t axis, const std::vector<double>& factors);

// Says where a run of elements of the result comes from, or nothing for zeros.
using RunSource = std::function<std::optional<int64_t>(int64_t run)>;

// Weights of `shape`, made of runs of `length` elements of the old ones. The last axis keeps its meaning, and with it
// any scales along it. `recipe` must tell `source` from any other.
Value rearranged(Value weights, const Shape& shape, int64_t length, const std::string& recipe, const RunSource& source);

// Whether rearranging loses nothing: not so for floats that the model stores in fewer bits.
bool can_be_rearranged(Value weights);

}  // namespace hexglass
