#include <doctest/doctest.h>

#include <cmath>

#include "base/constant.h"
#include "base/error.h"
#include "base/text.h"

namespace hexglass {

TEST_CASE("a derived constant reads its source only when its bytes are asked for") {
  std::vector<float> weights = {0, 0, 0, 0, 0, 0};
  const Constant derived =
      Constant::view({ElementType::float32, {2, 3}}, weights.data()).transposed({1, 0}).converted(ElementType::float16);
  std::ranges::copy(std::vector<float>{1, 2, 3, 4, 5, 6.5}, weights.begin());
  CHECK(derived.shape() == Shape{3, 2});
  CHECK(derived.numbers() == std::vector<double>{1, 4, 2, 5, 3, 6.5});
}

TEST_CASE("digests tell constants apart by their values and by how they were derived") {
  const Constant a = Constant::of({ElementType::int32, {2, 2}}, Shape{1, 2, 3, 4});
  CHECK(a.digest() == Constant::of(a.tensor(), Shape{1, 2, 3, 4}).digest());
  CHECK(a.digest() != Constant::of(a.tensor(), Shape{1, 2, 3, 5}).digest());
  CHECK(a.digest() != a.transposed({1, 0}).digest());
  CHECK(a.transposed({1, 0}).digest() != a.reshaped({4, 1}).transposed({1, 0}).digest());
}

TEST_CASE("conversions keep large integers exact and test for zero towards bool") {
  const int64_t large = (int64_t{1} << 60) + 1;
  CHECK(Constant::of({ElementType::int64, {1}}, Shape{large}).converted(ElementType::uint64).integers() ==
        Shape{large});
  const Constant floats = Constant::of({ElementType::float32, {4}}, std::vector<double>{0, 0.5, -2.7, NAN});
  CHECK(floats.converted(ElementType::boolean).integers() == Shape{0, 1, 1, 1});
  CHECK(floats.integers() == Shape{0, 0, -2, 0});
}

TEST_CASE("an absurd shape saturates") {
  CHECK(TensorType{ElementType::float32, {1L << 40, 1L << 40}}.bytes() == INT64_MAX);
  CHECK_THROWS_AS(broadcast({2, 3}, {4}), Unsupported);
  CHECK(broadcast({2, 1, 3}, {4, 1}) == Shape{2, 4, 3});
}

TEST_CASE("did_you_mean offers only what is near") {
  const std::vector<std::string> keys = {"soc_model", "htp_arch", "htp_graph_finalization_optimization_mode"};
  CHECK(did_you_mean("SOC_MODLE", keys) == " Did you mean 'soc_model'?");
  CHECK(did_you_mean("optimization_mode", keys) == " Did you mean 'htp_graph_finalization_optimization_mode'?");
  CHECK(did_you_mean("banana", keys).empty());
}

}  // namespace hexglass
