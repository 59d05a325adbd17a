#include <doctest/doctest.h>

#include "runtime/probation.h"

namespace hexglass {
namespace {

Findings sized(float input, float result) { return {.input_sizes = {input}, .result_sizes = {result}}; }

Probation passed_with(const Findings& findings) {
  Probation probation;
  probation.note_passed(findings, /*is_uniform=*/false);
  return probation;
}

}  // namespace

TEST_CASE("three runs are checked, and a warm-up is not one of them") {
  Probation probation;
  CHECK(probation.is_due(/*is_uniform=*/true));
  for (int run = 0; run < 5; ++run) probation.note_passed(sized(0, 0), /*is_uniform=*/true);
  CHECK_FALSE(probation.is_due(/*is_uniform=*/true));
  for (int run = 0; run < 3; ++run) {
    CHECK((probation.is_due(/*is_uniform=*/false) && !probation.is_over()));
    probation.note_passed(sized(1, 1), /*is_uniform=*/false);
  }
  CHECK((!probation.is_due(/*is_uniform=*/false) && probation.is_over()));

  SUBCASE("one more can be asked for") {
    probation.ask_for_check();
    CHECK(probation.is_due(/*is_uniform=*/false));
    probation.note_passed(sized(1, 1), /*is_uniform=*/false);
    CHECK(probation.is_over());
  }
  SUBCASE("after a failure, no number of passes is enough") {
    probation.never_end();
    for (int run = 0; run < 10; ++run) probation.note_passed(sized(1, 1), run % 2 == 0);
    CHECK((probation.is_due(/*is_uniform=*/false) && probation.is_due(/*is_uniform=*/true)));
  }
}

TEST_CASE("numbers far from all that were checked are unfamiliar, until they have passed") {
  for (const Findings& far : {sized(9, 100), sized(0.01F, 100), sized(2, 500)}) {
    Probation probation = passed_with(sized(2, 100));
    CHECK(probation.is_unfamiliar(far));
    probation.note_passed(far, /*is_uniform=*/false);
    CHECK_FALSE(probation.is_unfamiliar(far));
    CHECK_FALSE(probation.is_unfamiliar(sized(2, 100)));
  }
  CHECK(Probation().is_unfamiliar(sized(1, 1)));
}

TEST_CASE("near, harmless and zero sizes need no check") {
  for (const Findings& near : {sized(7, 390), sized(0.1F, 0.001F), sized(0, 0)})
    CHECK_FALSE(passed_with(sized(2, 100)).is_unfamiliar(near));
  CHECK_FALSE(passed_with(sized(0.001F, 0.001F)).is_unfamiliar(sized(0.9F, 60)));
}

TEST_CASE("neither zeros nor an infinity vouch for other sizes") {
  CHECK(passed_with(sized(0, 0)).is_unfamiliar(sized(1e-6F, 0)));
  CHECK(passed_with(sized(INFINITY, INFINITY)).is_unfamiliar(sized(1, 1000)));
}

TEST_CASE("alarms are counted among the latest runs") {
  Probation probation;
  for (int run = 0; run < 40; ++run) probation.note_run(/*has_alarm=*/true);
  CHECK(probation.alarms_within(32) == 32);
  CHECK_FALSE(probation.has_run_clean());
  for (const bool has_alarm : {false, false, true}) probation.note_run(has_alarm);
  CHECK(probation.alarms_within(3) == 1);
  CHECK(probation.alarms_within(4) == 2);
  CHECK(probation.has_run_clean());
}

}  // namespace hexglass
