#pragma once

#include "options/options.h"

namespace hexglass {

struct OptionSpec {
  const char* key;
  const char* values;
  const char* fallback;
  const char* meaning;
  // An Error says what the value must be. Null for a family of options that is read elsewhere.
  void (*apply)(Options&, const std::string& value);
  // The key of the option without which this one does nothing.
  const char* needs = nullptr;
};

struct OptionGroup {
  const char* title;
  // Otherwise they are entries of the session's config, under their own names.
  bool are_provider_options;
  std::vector<OptionSpec> options;
};

const std::vector<OptionGroup>& option_groups();

// The Markdown tables of docs/options.md.
std::string options_table();

}  // namespace hexglass
