#pragma once

#include <functional>
#include <optional>
#include <span>

#include "program/builder.h"

namespace hexglass {

// Whether the backend validates an op of a program.
using Accepts = std::function<bool(const Program&, const Op&)>;

// Looks at one op, whose inputs have already been rewritten. Returns the values that replace its outputs, made with
// the builder, or none to keep it.
using Rule = std::function<std::vector<Value>(Builder&, const Op&)>;

// Hears of an op whose replacement cannot be made, before the op is kept. `guards` fired on the way to it.
using OnRefusal = std::function<void(const Op& op, std::span<const std::string_view> guards, const std::string& why)>;

// Offers each op to `rule` in order. A replacement is kept only if the backend accepts all of its new ops.
// Returns whether any was.
bool apply_rule(Program& program, const Accepts& accepts, const Rule& rule, const OnRefusal& on_refusal = {});

}  // namespace hexglass
