#include <doctest/doctest.h>

#include <cmath>
#include <limits>

#include "base/error.h"
#include "runtime/agreement.h"

namespace hexglass {
namespace {

constexpr float kInfiniteFloat = std::numeric_limits<float>::infinity();

template <typename Element = float>
Agreement agreement_of(const std::vector<Element>& actual, const std::vector<Element>& expected,
                       ElementType type = ElementType::float32, double min_sqnr = 25) {
  return compare_with_cpu({{type, {std::ssize(actual)}}, actual.data()},
                          {{type, {std::ssize(expected)}}, expected.data()}, min_sqnr);
}

}  // namespace

TEST_CASE("floats get an SQNR, a cosine and their largest error") {
  const Agreement found = agreement_of({3.5, 4}, {3, 4});
  CHECK(found.sqnr_db.value() == doctest::Approx(20));
  CHECK(found.cosine.value() == doctest::Approx(26.5 / (5 * std::hypot(3.5, 4))));
  CHECK(found.max_abs_error == 0.5);
  CHECK(found.fault == "SQNR is below 25 dB");
  CHECK_FALSE(found.is_exact);
}

TEST_CASE("the threshold decides whether floats agree") {
  CHECK(agreement_of({3.5, 4}, {3, 4}, ElementType::float32, 19.9).agrees());
  CHECK_FALSE(agreement_of({3.5, 4}, {3, 4}, ElementType::float32, 20.1).agrees());
}

TEST_CASE("every element of a long float16 output counts, and the sums do not overflow") {
  const std::vector<Half> expected(10000, static_cast<Half>(60000));
  std::vector<Half> actual = expected;
  actual.back() = 0;
  CHECK(agreement_of(actual, expected, ElementType::float16).sqnr_db.value() == doctest::Approx(40));
}

TEST_CASE("only a new NaN or infinity disagrees") {
  for (const float value : {std::nanf(""), kInfiniteFloat, -kInfiniteFloat}) {
    CHECK(agreement_of({3, value}, {3, 4}).fault == "1 of 2 values are newly NaN or infinite");
    const Agreement shared = agreement_of({3, value}, {3, value}), clamped = agreement_of({3, 4}, {3, value});
    CHECK((shared.agrees() && shared.is_exact && shared.not_compared == 1));
    CHECK((clamped.agrees() && !clamped.is_exact));
    CHECK_FALSE(agreement_of({value}, {value}).sqnr_db);
  }
}

TEST_CASE("zeros agree only with zeros, and have no cosine") {
  const Agreement zeros = agreement_of({0, 0}, {0, 0});
  CHECK((zeros.is_exact && zeros.sqnr_db == kInfiniteFloat && !zeros.cosine));
  CHECK(agreement_of({3, 4}, {0, 0}).sqnr_db == -kInfiniteFloat);
  CHECK_FALSE(agreement_of({0, 0}, {3, 4}).agrees());
  CHECK(agreement_of({}, {}).agrees());
}

TEST_CASE("integers must be equal to the last bit, and booleans in their truth") {
  constexpr int64_t kLarge = int64_t{1} << 60;
  CHECK(agreement_of<int64_t>({kLarge, 5}, {kLarge, 5}, ElementType::int64).is_exact);
  CHECK(agreement_of<int64_t>({kLarge + 1, 5}, {kLarge, 5}, ElementType::int64).fault == "1 of 2 values differ");
  CHECK(agreement_of<uint8_t>({255, 0, 0}, {1, 1, 0}, ElementType::boolean).fault == "1 of 3 values differ");
}

TEST_CASE("another shape or type disagrees unread, and text cannot be compared") {
  const TypedBuffer pair{{ElementType::float32, {2}}}, text{{ElementType::string, {2}}};
  CHECK(compare_with_cpu({{ElementType::float32, {1, 2}}}, pair, 25).fault == "came back as float32[1,2]");
  CHECK(compare_with_cpu({{ElementType::float16, {2}}}, pair, 25).fault == "came back as float16[2]");
  CHECK_THROWS_AS(compare_with_cpu(text, text, 25), Error);
}

}  // namespace hexglass
