// Models treat a token that sees no other in ways of their own, and padding may show there alone. So each kind of mask
// gets trials of its own.
#pragma once

#include "runtime/padding/way.h"
#include "runtime/sample.h"

namespace hexglass {

// What the rows of one mask hide.
struct Hidden {
  bool start = false, later_part = false, whole_row = false;

  auto operator<=>(const Hidden&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 misreads this
};
// By position. Inputs that hide nothing are left out.
using Masking = std::map<size_t, Hidden>;

// Fills in the way's flag_inputs and length_inputs from a run that suits it.
void find_masks(const Sample::Inputs& inputs, Way& way);

Masking masking_in(const Sample::Inputs& inputs, const Way& way);

// Makes the masks of `probe` as harsh as one of their kind can be: each row shows one token, or none.
void hide_most(Sample::Inputs& probe, const Way& way, const Masking& masking);

}  // namespace hexglass
