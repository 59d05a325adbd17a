// Settings as people type them: in any letter case, with stray spaces. An error says what the value must be, and the
// caller adds the setting's name.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace hexglass {

std::optional<int> whole_number(std::string_view text);
int parse_number(std::string_view text, int low, int high);
// The choice in lower case.
std::string parse_choice(std::string_view text, const std::vector<std::string>& choices);
bool parse_flag(std::string_view text);

}  // namespace hexglass
