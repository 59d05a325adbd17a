#include "qnn/chips.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace hexglass::qnn {
namespace {

// As the compiler of QAIRT 2.51 treats each number. It also accepts numbers of chips that have no HTP, and compiles
// for them as if they had one, so those are left out.
constexpr auto kChips = std::to_array<Chip>({
    {30, "SM8350", 68, 4, true},    {32, "SM7350", 68, 2, false},  {34, "SM8325", 68, 4, false},
    {35, "SM7325", 68, 2, false},   {36, "SM8450", 69, 8, true},   {37, "SC8280X", 68, 4, false},
    {38, "SM7315", 68, 2, false},   {39, "SA8295", 68, 8, true},   {41, "SM7450", 69, 2, true},
    {42, "SM8475", 69, 8, true},    {43, "SM8550", 73, 8, true},   {45, "SXR1230P", 73, 2, false},
    {46, "SSG2115P", 73, 2, false}, {50, "SM6450", 73, 2, false},  {52, "SA8255", 73, 8, true},
    {53, "SXR2230P", 69, 8, true},  {54, "SM7475", 69, 4, false},  {57, "SM8650", 75, 8, true},
    {58, "SSG2125P", 73, 2, false}, {60, "SC8380XP", 73, 8, true}, {61, "SM7435", 73, 2, false},
    {62, "SA8540", 68, 8, true},    {63, "AIC100", 68, 8, true},   {64, "SM7550", 73, 2, false},
    {66, "QCS8550", 73, 8, true},   {67, "SA8620P", 75, 8, true},  {68, "SM8635", 73, 4, false},
    {69, "SM8750", 79, 8, true},    {70, "SM7675", 73, 4, false},  {72, "SA8797", 81, 16, true},
    {73, "SM7635", 73, 2, false},   {74, "SM6650", 73, 2, false},  {75, "SXR2330P", 79, 8, true},
    {76, "SM6475", 73, 2, false},   {77, "QCS9100", 73, 8, true},  {78, "QCM6690", 73, 2, false},
    {82, "QCS8300", 75, 8, true},   {85, "SM8735", 73, 8, false},  {86, "SM7750", 73, 4, false},
    {87, "SM8850", 81, 8, true},    {88, "SC8480XP", 81, 8, true}, {89, "", 73, 8, true},
    {90, "", 75, 8, true},          {91, "", 73, 4, false},        {92, "", 81, 8, true},
    {93, "QCS6490", 68, 2, false},  {94, "", 81, 8, true},         {95, "SAR2230P", 81, 4, false},
    {96, "SW6100", 81, 4, false},   {97, "SM8845", 81, 8, true},   {99, "", 81, 8, true},
    {100, "", 73, 2, false},        {101, "", 73, 2, false},       {102, "", 73, 4, false},
    {103, "", 85, 12, true},        {104, "", 79, 8, true},        {105, "", 79, 8, true},
    {108, "", 81, 3, false},        {109, "", 81, 8, true},        {110, "", 81, 4, false},
    {111, "", 81, 4, false},        {112, "", 85, 8, true},        {113, "", 85, 8, true},
    {114, "", 85, 16, true},        {115, "", 81, 2, true},        {117, "", 81, 2, true},
    {119, "", 73, 8, true},         {120, "", 73, 8, true},        {123, "", 81, 4, true},
});

constexpr std::array kTypicalSocModels = {30, 36, 60, 57, 69, 87, 112};

}  // namespace

std::string Chip::label() const { return name.empty() ? fmt::format("soc_model {}", soc_model) : std::string(name); }

std::span<const Chip> all_chips() { return kChips; }

std::optional<Chip> find_chip(int soc_model) {
  const auto chip = std::ranges::find(all_chips(), soc_model, &Chip::soc_model);
  return chip == all_chips().end() ? std::nullopt : std::optional(*chip);
}

std::optional<Chip> typical_chip(int arch) {
  for (const int soc_model : kTypicalSocModels) {
    if (const std::optional<Chip> chip = find_chip(soc_model); chip && chip->arch == arch) return chip;
  }
  return std::nullopt;
}

Chip default_chip() { return typical_chip(73).value(); }

}  // namespace hexglass::qnn
