#pragma once

#include <functional>

#include "program/program.h"

namespace hexglass {

// Joins fragments, given in topological order, by the names of their ports. An input that no fragment gives is an
// input of the result, and an output is one of the result if `is_wanted` says so.
Program link(const std::vector<const Program*>& fragments, const std::function<bool(const std::string&)>& is_wanted);

// Drops the ops, tensors and inputs that no output needs, and numbers the tensors in order of use.
void drop_unused(Program& program);

// QNN writes an output only from an op, and gives a tensor one name. So an output that is also an input, a constant or
// another output gets an op that copies it.
void give_outputs_own_tensors(Program& program);

}  // namespace hexglass
