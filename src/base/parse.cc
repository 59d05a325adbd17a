#include "base/parse.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/text.h"

namespace hexglass {

std::optional<int> whole_number(std::string_view text) {
  const std::string_view digits = trimmed(text);
  int number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return error == std::errc() && end == digits.data() + digits.size() ? std::optional(number) : std::nullopt;
}

int parse_number(std::string_view text, int low, int high) {
  const std::optional<int> number = whole_number(text);
  if (!number || *number < low || *number > high) fail("it must be a whole number from {} to {}.", low, high);
  return *number;
}

std::string parse_choice(std::string_view text, const std::vector<std::string>& choices) {
  std::string word = lower_case(trimmed(text));
  if (std::ranges::count(choices, word) == 0)
    fail("it must be one of {}.{}", fmt::join(choices, ", "), did_you_mean(word, choices));
  return word;
}

bool parse_flag(std::string_view text) {
  const std::string word = parse_choice(text, {"0", "1", "false", "true"});
  return word == "1" || word == "true";
}

}  // namespace hexglass
