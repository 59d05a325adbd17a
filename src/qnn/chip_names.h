// The names by which people know the chips. docs/chips.md has their sources.
#pragma once

#include <vector>

#include "qnn/chips.h"

namespace hexglass::qnn {

// The table's own first, if it has one.
std::vector<std::string> names_of(const Chip& chip);

// In any letter case and spacing, with or without the brand.
std::optional<Chip> chip_known_as(std::string_view name);

}  // namespace hexglass::qnn
