#pragma once

#include <cstdint>

#include "base/origin.h"

namespace hexglass {

// The name of the private output that holds the numbers of all sentinels, one after another.
constexpr const char* kSentinelPort = "hexglass:sentinels";

// An overflow leaves 65,504 or more. This leaves room for what a sum may take off that on the way to a sentinel.
constexpr float kOverflowMark = 49152;

// Ops that show the host whether one tensor has left the range in which FP16 computes it right.
struct Sentinel {
  enum class Kind {
    // Of either sign.
    overflow,
    // The readers tolerate any negative number, as a Softmax does.
    positive_overflow,
    // The rest watch the operand of an op, and give its negative.
    logarithm,
    divisor,
    root
  };

  Kind kind;
  // How many numbers of the private output are its own.
  int64_t count;
  Origin origin;
};

// A sentinel fires unless all its numbers are below this.
constexpr float limit_of(Sentinel::Kind kind) {
  switch (kind) {
    // It has three bits left.
    case Sentinel::Kind::logarithm: return -0x1p-21F;
    // HTP multiplies by the reciprocal.
    case Sentinel::Kind::divisor: return -0x1p-16F;
    case Sentinel::Kind::root: return 0x1p-24F;
    default: return kOverflowMark;
  }
}

}  // namespace hexglass
