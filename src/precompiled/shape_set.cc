#include "precompiled/shape_set.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/os.h"
#include "base/text.h"
#include "precompiled/context_node.h"

namespace hexglass {
namespace {

constexpr int kShapeSetVersion = 1;

const std::string& text_of_set(const Node& node, const std::string& name) {
  const auto* text = node.attribute<std::string>(name);
  if (text == nullptr) fail("it has no attribute '{}'", name);
  return *text;
}

}  // namespace

bool ShapeSet::is_one(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    const auto* source = node.attribute<std::string>("source");
    return node.op_type == "EPContext" && node.provider.empty() && source != nullptr && *source == "HexglassShapes";
  });
}

ShapeSet::ShapeSet(const Graph& graph, const std::filesystem::path& folder) try {
  if (graph.nodes.size() != 1 || !graph.parent.empty()) fail("its node must be the only one of the model");
  const Node& node = graph.nodes[0];
  const auto notes = nlohmann::json::parse(text_of_set(node, "notes"));
  if (notes.at("version").get<int>() > kShapeSetVersion) fail("it was written by a newer Hexglass");
  const std::string& content = text_of_set(node, "ep_cache_context");
  if (const auto* is_embedded = node.attribute<int64_t>("embed_mode"); is_embedded != nullptr && *is_embedded == 0)
    file_ = file_within(folder, content);
  if (std::error_code unreadable; !file_.empty() && !std::filesystem::exists(file_, unreadable) && !unreadable)
    fail("'{}' is missing. It must lie beside the model; for a model in memory, set ep.context_file_path",
         text_of(file_));
  archive_ = file_.empty() ? Bytes::of(content) : os::map_file(file_);
  if (!archive_.text().ends_with(notes.at("archive").get<std::string>()))
    fail("its archive is truncated, or from another model");
  for (const nlohmann::json& entry : notes.at("members")) {
    Member& member = members_.emplace_back(Member{.offset = entry.at("offset"), .size = entry.at("size")});
    entry.at("shapes").get_to(member.shapes);
    entry.at("values").get_to(member.values);
    if (member.offset > archive_.view.size() || member.size > archive_.view.size() - member.offset)
      fail("its archive is truncated, or from another model");
  }
  if (members_.empty()) fail("it lists no shapes");
} catch (const nlohmann::json::exception&) {
  throw InvalidModel("The precompiled model cannot be loaded: its attribute 'notes' is damaged.");
} catch (const Error& error) {
  throw InvalidModel(printable(fmt::format("The precompiled model cannot be loaded: {}.", error.what())));
}

Build ShapeSet::build(const Graph& graph) const {
  Build build{.regions = {open_region_of(graph, Sizes(graph), {0})}};
  Region& region = build.regions[0];
  for (auto& [id, role] : region.inputs) {
    if (members_[0].values.contains(region.graph.values[id].name)) role = Region::Role::size;
  }
  // They may hold the archive.
  region.graph.nodes[0].attributes.clear();
  build.plan.verdicts.emplace_back(verdict_for(graph, graph.nodes[0])).region = 0;
  build.plan.regions.push_back({.nodes = {0}, .node_names = {graph.nodes[0].name}});
  return build;
}

std::string ShapeSet::describe(const Member& member, const std::vector<std::string>& names) {
  std::vector<std::string> parts;
  for (const std::string& name : names) {
    const auto value = member.values.find(name);
    if (value != member.values.end()) {
      parts.push_back(fmt::format("'{}' = {}", name, fmt::join(value->second, ",")));
    } else if (member.shapes.contains(name)) {
      parts.push_back(fmt::format("'{}' [{}]", name, fmt::join(member.shapes.at(name), ",")));
    }
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

std::string_view ShapeSet::model_for(const Signature& signature) const {
  constexpr size_t kMostNamed = 4;
  Member wanted;
  for (const RegionInput& input : signature) {
    wanted.shapes[input.name] = input.tensor.shape;
    if (std::optional<std::vector<double>> elements = input.elements()) wanted.values[input.name] = *elements;
  }
  for (const Member& member : members_) {
    if (member.shapes == wanted.shapes && member.values == wanted.values)
      return archive_.text().substr(member.offset, member.size);
  }
  // A decoder has dozens of inputs, so each member is told by the first that set it apart.
  std::vector<std::string> names, served;
  for (const RegionInput& input : signature) {
    const auto differs = [&](const Member& member) {
      return describe(member, {input.name}) != describe(wanted, {input.name});
    };
    if (names.size() < kMostNamed && std::ranges::any_of(members_, differs)) names.push_back(input.name);
  }
  for (const Member& member : members_) served.push_back(describe(member, names));
  fail(ErrorCause::shapes,
       "The model is not precompiled for {}. It serves: {}. Pad the inputs to one of those, or compile it again with "
       "these among its --inputs.",
       describe(wanted, names), fmt::join(served, "; "));
}

}  // namespace hexglass
