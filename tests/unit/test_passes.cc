#include <doctest/doctest.h>

#include "passes/table.h"
#include "program/arithmetic.h"
#include "program/movement.h"

namespace hexglass {
namespace {

// x -> Transpose (node 1) -> + weight (node 2) -> Transpose back (node 3)
Program add_between_transposes(double weight) {
  Program program;
  Builder builder(program);
  const Value x = builder.tensor({ElementType::float32, {1, 4, 5, 3}});
  builder.set_origin({1});
  const Value image = channels_first(x);
  builder.set_origin({2});
  const Value sum = image + builder.constant(Constant::filled({ElementType::float32, {3, 1, 1}}, weight));
  builder.set_origin({3});
  program.inputs = {{"x", x.id(), x.shape()}};
  program.outputs = {{"y", channels_last(sum).id(), x.shape()}};
  return program;
}

// x -> FullyConnected -> + bias -> `last`
Program layer_ending_in(OpType last) {
  Program program;
  Builder builder(program);
  const auto constant = [&](const Shape& shape) {
    return builder.constant(Constant::filled({ElementType::float32, shape}, 0.5));
  };
  const Value x = builder.tensor({ElementType::float32, {4, 8}});
  const Value product = builder.emit(OpType::FullyConnected, {x, constant({8, 8})}, x.tensor(), {{"keep_dims", false}});
  builder.set_origin({7});
  program.inputs = {{"x", x.id(), x.shape()}};
  program.outputs = {{"y", elementwise(last, {product + constant({8})}).id(), x.shape()}};
  return program;
}

PassContext accepting_all() {
  return {[](const Program&, const Op&) { return true; }};
}

PassContext refusing(OpType type) {
  return {[type](const Program&, const Op& op) { return op.type != type; }};
}

std::string types_in(const Program& program) {
  std::vector<OpType> types;
  for (const Op& op : program.ops) types.push_back(op.type);
  return fmt::to_string(fmt::join(types, " "));
}

}  // namespace

TEST_CASE("the table is in the order of its phases, and ends with the guards") {
  CHECK(std::ranges::is_sorted(all_passes(), {}, &Pass::phase));
  CHECK(all_passes().back().phase == Phase::guards);
}

TEST_CASE("a rewrite for speed is named when it fires, and can be turned off") {
  Program fast = layer_ending_in(OpType::Relu), plain = fast;
  CHECK(run_passes(fast, accepting_all(), /*with_speed=*/true) == std::vector<std::string>{"fold_biases"});
  CHECK(types_in(fast) == "FullyConnected Relu");
  PassContext without = accepting_all();
  without.speed.disabled = {"fold_biases"};
  CHECK(run_passes(plain, without, /*with_speed=*/true).empty());
  CHECK(types_in(plain).find("ElementWiseAdd") != std::string::npos);
}

TEST_CASE("a guard sees what the rewrites have made, and is recorded") {
  Program program = layer_ending_in(OpType::Tanh);
  run_passes(program, accepting_all(), /*with_speed=*/true);
  CHECK(types_in(program) == "FullyConnected ReluMinMax Tanh");
  CHECK(program.guards.fired == std::vector<std::string_view>{"tanh_as_activation"});
}

TEST_CASE("a guard that the backend refuses fails, and names its node") {
  Program program = layer_ending_in(OpType::Tanh);
  try {
    run_passes(program, refusing(OpType::ReluMinMax), /*with_speed=*/true);
    FAIL("the wrong form was kept");
  } catch (const GuardRefused& refused) {
    CHECK(refused.nodes() == std::vector<NodeId>{7});
  }
}

TEST_CASE("the logarithm of a power is never computed") {
  Program program;
  Builder builder(program);
  const Value x = builder.tensor({ElementType::float32, {4}});
  program.inputs = {{"x", x.id(), x.shape()}};
  program.outputs = {{"y", log(exp(x * 3)).id(), x.shape()}};
  run_passes(program, accepting_all(), /*with_speed=*/false);
  CHECK(types_in(program).find("ElementWiseExp") == std::string::npos);
}

TEST_CASE("Transposes cancel around an element-wise op, which keeps its origin") {
  Program program = add_between_transposes(1);
  run_passes(program, accepting_all(), /*with_speed=*/false);
  REQUIRE(program.ops.size() == 1);
  CHECK(describe(program, program.ops[0]) ==
        "%2:float32[1,4,5,3] = ElementWiseAdd(%0:float32[1,4,5,3], %1:const float32[1,1,1,3])");
  CHECK(program.ops[0].origin.nodes == std::vector<NodeId>{2});
}

TEST_CASE("a rewrite that the backend refuses is not kept") {
  Program program = add_between_transposes(1);
  run_passes(program, refusing(OpType::ElementWiseAdd), /*with_speed=*/false);
  CHECK(program.ops.size() == 3);
  CHECK(program.tensors[program.ops[1].outputs[0]].shape == Shape{1, 3, 4, 5});
}

TEST_CASE("a program's digest covers its weights but not its origins") {
  Program moved = add_between_transposes(1);
  moved.ops[0].origin.nodes = {9};
  CHECK(digest_of(moved) == digest_of(add_between_transposes(1)));
  CHECK(digest_of(moved) != digest_of(add_between_transposes(2)));
}

}  // namespace hexglass
