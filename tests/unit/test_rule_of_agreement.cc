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
                          {{type, {std::ssize(expected)}}, expected.data()}, {min_sqnr});
}

// A square of ones in which one row or column is at `level`, and comes back `error` off.
Agreement with_odd_slice(bool is_row, float level, float error, const Tolerance& tolerance = {}) {
  constexpr int64_t kSide = 64, kOdd = 37;
  std::vector<float> expected(kSide * kSide, 1), actual = expected;
  for (int64_t i = 0; i < kSide; ++i) {
    const int64_t place = is_row ? kOdd * kSide + i : i * kSide + kOdd;
    expected[place] = level;
    actual[place] = level + error;
  }
  const TensorType square{ElementType::float32, {kSide, kSide}};
  return compare_with_cpu({square, actual.data()}, {square, expected.data()}, tolerance);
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
  actual.back() = static_cast<Half>(0);
  CHECK(agreement_of(actual, expected, ElementType::float16).sqnr_db.value() == doctest::Approx(40));
}

TEST_CASE("one wrong row or channel disagrees, though the whole reaches its SQNR") {
  for (const bool is_row : {true, false}) {
    const Agreement found = with_odd_slice(is_row, 0.1F, 0.1F);
    CHECK(found.sqnr_db.value() > 35);
    CHECK(found.worst_slice_db.value() == doctest::Approx(0));
    CHECK(found.has_wrong_slice);
    CHECK(found.fault == "the SQNR of a row or channel is below 12 dB");
    CHECK(with_odd_slice(is_row, 0.1F, 0.02F).agrees());
    CHECK_FALSE(with_odd_slice(is_row, 1, 1).has_wrong_slice);
  }
}

TEST_CASE("a row of nearly nothing may be lost, and so may a weak one among quantised values") {
  CHECK(with_odd_slice(true, 1e-6F, -1e-6F).agrees());
  CHECK_FALSE(with_odd_slice(true, 1e-3F, -1e-3F).agrees());
  CHECK(with_odd_slice(true, 0.01F, 0.1F, {default_min_sqnr(true)}).agrees());
  CHECK(with_odd_slice(true, 0.01F, 1, {default_min_sqnr(true)}).has_wrong_slice);
}

TEST_CASE("a long vector is judged in stretches, of which a faint one may be lost but not drowned") {
  std::vector<float> expected(1000, 1);
  std::fill(expected.begin() + 768, expected.end(), 0.01F);
  std::vector<float> actual = expected;
  std::fill(actual.begin() + 768, actual.end(), 0.0F);
  CHECK(agreement_of(actual, expected).agrees());
  std::fill(actual.begin() + 768, actual.end(), 0.06F);
  CHECK(agreement_of(actual, expected).has_wrong_slice);
  CHECK_FALSE(agreement_of({3, 4}, {3, 4}).worst_slice_db);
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
  CHECK(compare_with_cpu({{ElementType::float32, {1, 2}}}, pair, {}).fault == "came back as float32[1,2]");
  CHECK(compare_with_cpu({{ElementType::float16, {2}}}, pair, {}).fault == "came back as float16[2]");
  CHECK_THROWS_AS(compare_with_cpu(text, text, {}), Error);
}

}  // namespace hexglass
