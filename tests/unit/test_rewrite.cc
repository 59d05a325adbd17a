#include <doctest/doctest.h>

#include "program/arithmetic.h"
#include "program/movement.h"
#include "rewrite/rewrite.h"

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

}  // namespace

TEST_CASE("Transposes cancel around an element-wise op, which keeps its origin") {
  Program program = add_between_transposes(1);
  tidy(program, [](const Program&, const Op&) { return true; });
  REQUIRE(program.ops.size() == 1);
  CHECK(describe(program, program.ops[0]) ==
        "%2:float32[1,4,5,3] = ElementWiseAdd(%0:float32[1,4,5,3], %1:const float32[1,1,1,3])");
  CHECK(program.ops[0].origin.nodes == std::vector<NodeId>{2});
}

TEST_CASE("a rewrite that the backend refuses is not kept") {
  Program program = add_between_transposes(1);
  tidy(program, [](const Program&, const Op& op) { return op.type != "ElementWiseAdd"; });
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
