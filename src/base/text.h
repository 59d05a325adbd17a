#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/paths.h"

namespace hexglass {

std::string lower_case(std::string_view text);
std::string_view trimmed(std::string_view text);

// The trimmed pieces between separators, without the empty ones.
std::vector<std::string> split(std::string_view text, char separator);

// " Did you mean 'x'?" for the candidate nearest to `word`, or nothing if none is near.
std::string did_you_mean(std::string_view word, const std::vector<std::string>& candidates);

// "1 node", "2 nodes"
std::string counted(size_t count, std::string_view noun);

// With escapes such as \x1b, \n and \u202e for what could steer a terminal or forge a line of a log: control
// characters, changes of direction, and bytes that are not UTF-8. Text that has been through it stays as it is.
std::string printable(std::string_view text);
// The same for a message of several lines, in which the users' text has no line breaks left.
std::string printable_lines(std::string_view text);

// "'a', 'b' and 5 more", each printable.
std::string quoted_list(const std::vector<std::string>& names, size_t most);

}  // namespace hexglass
