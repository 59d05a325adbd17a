// What earlier releases wrote, in tests/samples, still opens.
#include <doctest/doctest.h>

#include "base/os.h"
#include "compiler/cache.h"
#include "precompiled/context_node.h"
#include "report/status_json.h"

namespace hexglass {

TEST_CASE("the notes of a precompiled model") {
  const std::string text(os::map_file(HEXGLASS_SAMPLES "/context-notes-1.json").text());
  const Node node{
      .op_type = "EPContext", .domain = "com.microsoft", .attributes = {{"source", "QNN"}, {"notes", text}}};
  const ContextNotes notes = ContextNode::read(node).value().notes;
  CHECK(notes.size == 5);
  CHECK(notes.checksum == hexadecimal(digest_of(std::string_view("graph"))));
  CHECK(notes.exact_outputs == std::vector<std::string>{"y"});
}

TEST_CASE("an entry of the cache") {
  const Compilation entry = CacheEntry({HEXGLASS_SAMPLES "/cache-1"}, {}).read().value();
  CHECK(entry.binary.text() == "graph");
  CHECK(entry.estimate.value().cycles == 1234);
}

TEST_CASE("the cures that a cache holds") {
  const auto json = nlohmann::ordered_json::parse(os::map_file(HEXGLASS_SAMPLES "/cures-1.json").text());
  const RepairRecord repair = repair_from_json(json.at("repairs").at(0));
  CHECK(repair.cure == RepairRecord::Cure::headroom);
  CHECK(repair.headroom == 6);
}

}  // namespace hexglass
