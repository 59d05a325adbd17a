#pragma once

#include "program/builder.h"

namespace hexglass {

// The cosines and sines of the angles by which pairs of elements turn, along the last axis.
struct Rotation {
  Value cosines, sines;
  // Whether a pair is two neighbours, or one element from each half.
  bool is_interleaved = false;

  // Picks from tables [positions, pairs] the rows for `positions`, which are [batch, length].
  Rotation at(Value positions) const;
  // Turns the leading pairs of x [batch, heads, length, size]. The angles are [batch or 1, length, pairs].
  Value applied_to(Value x) const;
};

}  // namespace hexglass
