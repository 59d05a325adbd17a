// Outputs of which the graph gives only the new rows.
#pragma once

#include "runtime/run.h"

namespace hexglass {

// Fills `whole` with rows of `past` and then those at `fresh`. It may be `past` itself. `last_rows` is the output
// kLastRowPort.
void join_rows(const Continuation& how, const Buffer<const void>& past, const void* fresh,
               std::span<const int32_t> last_rows, const Buffer<void>& whole);

}  // namespace hexglass
