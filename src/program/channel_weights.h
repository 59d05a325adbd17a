// Weights with a scale for each output channel, which HTP has only as symmetric ones of at most 8 bits.
#pragma once

#include "program/builder.h"

namespace hexglass {

// The stored form of a float constant as such weights, if it is one. `axis` is that of the channels.
std::optional<Value> stored_channel_weights(Value weights, int64_t axis);

struct RoundedWeights {
  Value weights;
  // What the rounding took off the weights, as floats, and the most energy in a channel of that, as a share of an
  // average channel's.
  Value rest;
  double loss;
};

// Any float constant as such weights. No channel's scale is below its entry of `least_scales`. A channel is exact if
// that allows, and if its stored form lies within 128 steps of its zero point.
RoundedWeights rounded_channel_weights(Value weights, int64_t axis, const std::vector<double>& least_scales);

}  // namespace hexglass
