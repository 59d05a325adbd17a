// Whose is the file that a new context binary would replace?
#pragma once

#include <vector>

#include "base/outputs.h"

namespace hexglass {

Purpose binary_purpose();

struct BinaryOwner {
  std::filesystem::path model;
  // It has no checksum of the binary, like a model that was written with ep.share_ep_contexts.
  bool may_be_of_group;
};

// The precompiled models that name `binary`, among the files beside it that end in .onnx or begin with its stem.
std::vector<BinaryOwner> owners_of(const std::filesystem::path& binary);

}  // namespace hexglass
