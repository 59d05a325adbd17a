#include "qnn/chip_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "base/text.h"

namespace hexglass::qnn {
namespace {

const std::map<int, std::string_view>& other_names() {
  static const std::map<int, std::string_view> kNames = {
      {30, "Snapdragon 888"},
      {35, "Snapdragon 778G"},
      {36, "Snapdragon 8 Gen 1, QCS8450"},
      {37, "Snapdragon 8cx Gen 3"},
      {39, "SA8295P"},
      {41, "Snapdragon 7 Gen 1"},
      {42, "Snapdragon 8+ Gen 1"},
      {43, "Snapdragon 8 Gen 2"},
      {50, "Snapdragon 6 Gen 1"},
      {52, "SA8255P, SA8650P, SA8775P"},
      {54, "Snapdragon 7+ Gen 2"},
      {57, "Snapdragon 8 Gen 3"},
      {60,
       "Snapdragon X Elite, Snapdragon X Plus, Snapdragon X Plus 8-Core, X1E-78-100, X1E-80-100, X1E-84-100, "
       "X1P-42-100, SC8340XP, Dragonwing IQ-X7181, QCS7181, QCS5121"},
      {61, "Snapdragon 7s Gen 2"},
      {64, "Snapdragon 7 Gen 3"},
      {67, "SA7255P"},
      {68, "Snapdragon 8s Gen 3"},
      {69, "Snapdragon 8 Elite, Dragonwing Q-8750, QCS8750"},
      {70, "Snapdragon 7+ Gen 3"},
      {73, "Snapdragon 7s Gen 3"},
      {77, "Dragonwing IQ-9075, QCS9075"},
      {78, "Dragonwing Q-6690"},
      {82, "Dragonwing IQ-8275, QCS8275"},
      {85, "Snapdragon 8s Gen 4"},
      {86, "Snapdragon 7 Gen 4"},
      {87, "Snapdragon 8 Elite Gen 5"},
      {88, "Snapdragon X2 Elite"},
      {93, "QCM6490"},
      {97, "Snapdragon 8 Gen 5"},
      {103, "SM8975, Snapdragon 8 Elite Extreme Gen 6"},
      {113, "SM8950, Snapdragon 8 Elite Gen 6"},
  };
  return kNames;
}

// "Qualcomm Snapdragon(R) 8+ Gen 1" becomes "8plusgen1".
std::string essence(std::string_view name) {
  std::string text;
  for (const unsigned char letter : lower_case(name)) {
    if (letter == '+') text += "plus";
    if (letter < 0x80 && std::isalnum(letter) != 0) text += static_cast<char>(letter);
  }
  for (const std::string_view word :
       {"qualcommr", "qualcomm", "snapdragonr", "snapdragon", "dragonwing", "forgalaxy", "mobile", "platform"}) {
    if (const size_t at = text.find(word); at != std::string::npos) text.erase(at, word.size());
  }
  return text;
}

}  // namespace

std::vector<std::string> names_of(const Chip& chip) {
  const auto others = other_names().find(chip.soc_model);
  return split(fmt::format("{},{}", chip.name, others != other_names().end() ? others->second : ""), ',');
}

std::optional<Chip> chip_known_as(std::string_view name) {
  // As in SM8650-AB, two letters tell apart the clocks of one chip.
  const std::string whole = essence(name),
                    part = whole.starts_with("sm") && whole.size() == 8 && whole[6] == 'a' ? whole.substr(0, 6) : whole;
  for (const Chip& chip : all_chips()) {
    if (std::ranges::count(names_of(chip), part, essence) > 0) return chip;
  }
  return std::nullopt;
}

}  // namespace hexglass::qnn
