#pragma once

#include "program/builder.h"

namespace hexglass {

// These normalise over `axes` (sorted), then apply a scale and a bias that broadcast with `x`. HTP gathers the
// statistics in 32 bits, so any FP16 input and any epsilon will do.
Value layer_norm(Value x, const Axes& axes, double epsilon, const std::optional<Value>& scale = std::nullopt,
                 const std::optional<Value>& bias = std::nullopt);
Value rms_norm(Value x, const Axes& axes, double epsilon, const std::optional<Value>& scale = std::nullopt,
               const std::optional<Value>& bias = std::nullopt);

// x / max(|x|, epsilon), with the Euclidean length over `axes`.
Value unit_vectors(Value x, const Axes& axes, double epsilon = 0);

}  // namespace hexglass
