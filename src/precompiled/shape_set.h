// A precompiled model for several sets of shapes; docs/deployment.md has the format.
#pragma once

#include <filesystem>

#include "planner/build.h"

namespace hexglass {

// Its one node holds or names an archive of precompiled models, each for one set of shapes.
class ShapeSet {
 public:
  static bool is_one(const Graph& graph);
  // `folder` holds the archive's file. Whatever is wrong is an InvalidModel.
  ShapeSet(const Graph& graph, const std::filesystem::path& folder);

  // The node as a region.
  Build build(const Graph& graph) const;
  // The serialised model. Fails, with the shapes that there are, if none is for these.
  std::string_view model_for(const Signature& signature) const;
  size_t size() const { return members_.size(); }
  // Empty if the archive is inside the model.
  const std::filesystem::path& file() const { return file_; }

 private:
  struct Member {
    std::map<std::string, Shape> shapes;
    // Of the inputs that choose a branch, which was fixed for the compile.
    std::map<std::string, std::vector<double>> values;
    uint64_t offset = 0, size = 0;
  };

  static std::string describe(const Member& member, const std::vector<std::string>& names);

  std::filesystem::path file_;
  Bytes archive_;
  std::vector<Member> members_;
};

}  // namespace hexglass
