// The faults of HTP's compiler that Hexglass steers round. docs/guards.md is made from this table.
#pragma once

#include <set>
#include <string_view>
#include <vector>

namespace hexglass {

struct Guard {
  std::string_view id;
  // Where its model is wrong without it. A guard is applied on the other chips too, where other shapes may be wrong.
  std::string_view chips, releases;
  // One concrete graph, and its wrong result.
  std::string_view fault;
  std::string_view cure;
};

const std::vector<Guard>& all_guards();
// The rows for quantised ops, which all_guards() includes.
std::vector<Guard> quantized_guards();
// Throws, and suggests another id, if there is none.
const Guard& guard_called(std::string_view id);

// These views are of the table's own text.
using GuardIds = std::set<std::string_view>;

// What a program has had to do with guards.
struct GuardRecord {
  GuardIds disabled;
  // An entry for each time.
  std::vector<std::string_view> fired;
};

}  // namespace hexglass
