// Fills in the parts of docs/ that come from tables in the code: write_docs DOCS_FOLDER [--check]
#include <fstream>
#include <sstream>

#include "base/os.h"
#include "lower/registry.h"
#include "options/option_table.h"
#include "passes/table.h"
#include "qnn/chip_names.h"

namespace hexglass {
namespace {

std::string chips_table() {
  std::string table = "| `soc_model` | Names | Generation | VTCM, MiB | Floats |\n|---|---|---|---|---|\n";
  for (const qnn::Chip& chip : qnn::all_chips()) {
    table += fmt::format("| {} | {} | v{} | {} | {} |\n", chip.soc_model, fmt::join(qnn::names_of(chip), ", "),
                         chip.arch, chip.vtcm_mb, chip.has_float ? "yes" : "no");
  }
  return table;
}

std::string operators_table() {
  std::string table = "| Operator | Limits |\n|---|---|\n";
  for (const auto& [name, entry] : all_operators()) {
    if (!name.starts_with(kInternalDomain)) table += fmt::format("| {} | {} |\n", name, entry.limits);
  }
  return table;
}

std::string rewrites_table() {
  std::string table = "| Name | Does | Where |\n|---|---|---|\n";
  for (const auto& [name, effect, conditions] : speed_rewrites())
    table += fmt::format("| `{}` | {} | {} |\n", name, effect, conditions);
  return table;
}

std::string guards_table() {
  std::string table = "| Id | Fault | Cure | Chips | QAIRT |\n|---|---|---|---|---|\n";
  for (const auto& [id, chips, releases, fault, cure] : all_guards())
    table += fmt::format("| `{}` | {} | {} | {} | {} |\n", id, fault, cure, chips, releases);
  return table;
}

// Replaces what stands between the markers of `part`. Returns whether the page was current.
bool fill(const std::filesystem::path& page, const std::string& part, const std::string& content, bool only_check) {
  std::ostringstream buffer;
  buffer << std::ifstream(page).rdbuf();
  const std::string text = buffer.str(), opening = fmt::format("<!-- generated: {} -->\n", part);
  const size_t begin = text.find(opening), end = text.find("<!-- end -->", begin);
  if (end == std::string::npos) fail("{} lacks the markers of '{}'", page.string(), part);
  const std::string filled = text.substr(0, begin) + opening + content + text.substr(end);
  if (filled == text) return true;
  if (only_check) {
    fmt::print("{} is out of date: run `make docs`\n", page.string());
  } else {
    os::write_atomically(page, filled);
  }
  return !only_check;
}

}  // namespace
}  // namespace hexglass

int main(int argc, char** argv) try {
  using namespace hexglass;
  if (argc < 2) fail("usage: write_docs DOCS_FOLDER [--check]");
  const std::filesystem::path docs = argv[1];
  const bool only_check = argc > 2;
  const bool is_current = fill(docs / "options.md", "options", options_table(), only_check) &&
                          fill(docs / "chips.md", "chips", chips_table(), only_check) &&
                          fill(docs / "operators.md", "operators", operators_table(), only_check) &&
                          fill(docs / "rewrites.md", "rewrites", rewrites_table(), only_check) &&
                          fill(docs / "guards.md", "guards", guards_table(), only_check);
  return is_current ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
