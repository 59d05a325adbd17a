// Makes a model of a region, through ONNX Runtime's model editor.
#pragma once

#include "graph/region.h"
#include "plugin/host.h"

namespace hexglass {

using Opsets = std::vector<Ort::Model::DomainOpsetPair>;

Opsets opsets_of(const Ort::ConstGraph& graph);

// Whether a run of the child model takes an input of this role.
inline bool is_fed(Region::Role role, bool is_fixed) {
  return role == Region::Role::data || (role == Region::Role::size && !is_fixed);
}

// `inputs` are those of one run of the region. The model borrows the weights among them. If `is_fixed`, it is for
// their shapes and sizes alone, and otherwise for any of the same ranks.
Ort::Model child_model(const Region& region, const Opsets& opsets, const std::vector<Ort::ConstValue>& inputs,
                       bool is_fixed);

}  // namespace hexglass
