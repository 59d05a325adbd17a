#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace hexglass::qnn {

struct Chip {
  int soc_model;
  // Empty where Qualcomm has published none.
  std::string_view name;
  // The Hexagon generation: 73 is v73.
  int arch;
  int vtcm_mb;
  bool has_float;

  // "SM8650", or "soc_model 90" for a chip without a name.
  std::string label() const;
};

std::span<const Chip> all_chips();

std::optional<Chip> find_chip(int soc_model);

// The chip that stands for a generation when only that is given: one that runs float models.
std::optional<Chip> typical_chip(int arch);

// What the simulator compiles for when no chip is named.
Chip default_chip();

}  // namespace hexglass::qnn
