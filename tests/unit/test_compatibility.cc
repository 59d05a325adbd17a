#include <doctest/doctest.h>

#include "precompiled/compatibility.h"

namespace hexglass {

TEST_CASE("a compatibility string is held against the chip and the library") {
  const auto judged = [](std::string_view text, int soc_model) {
    return judge_compatibility(text, "v2.51.0.260929181845", qnn::find_chip(soc_model));
  };
  constexpr int kV69 = 36, kV73 = 60, kV75 = 57, kV81 = 87;
  constexpr std::string_view kTwoChips = "v2:6:2.51.0:5.51.0:73,81:60,87:8,8:0";
  CHECK(judged(kTwoChips, kV69) == Compatibility::unsupported);
  CHECK(judged(kTwoChips, kV73) == Compatibility::best);
  CHECK(judged(kTwoChips, kV75) == Compatibility::runs);
  CHECK(judged(kTwoChips, kV81) == Compatibility::best);
  CHECK(judged("6:2.40.0:5.40.0:3.3.0:73:0", kV73) == Compatibility::runs);
  CHECK(judged("6:2.52.0:5.52.0:3.3.0:73:0", kV73) == Compatibility::unsupported);
  CHECK(judged("4:2.51.0:5.51.0:3.3.0:73:0", kV73) == Compatibility::unsupported);
  for (const char* text : {"", "v2:", "v2:6:2.51.0:5.51.0:x:y:z:0", "::::::"})
    CHECK(judged(text, kV73) == Compatibility::unknown);
}

}  // namespace hexglass
