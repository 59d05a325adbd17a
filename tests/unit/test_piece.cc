#include <doctest/doctest.h>

#include <random>
#include <semaphore>
#include <thread>

#include "runtime/piece.h"

namespace hexglass {
namespace {

// A run with one input "x" of this length, which notes who has answered it.
struct NotedCall final : Call {
  explicit NotedCall(int64_t length) : length(length) {}

  Buffer<const void> input(size_t /*position*/) const override { return {{ElementType::float32, {length}}, nullptr}; }
  Buffer<void> output(size_t /*position*/, const Shape& /*shape*/) override { return {}; }

  int64_t length;
  std::string answered_by;
};

struct NamedExecutor final : Executor {
  explicit NamedExecutor(std::string name) : name(std::move(name)) {}

  Findings run(const Log& /*log*/, Call& call) override {
    static_cast<NotedCall&>(call).answered_by = name;
    return {};
  }

  std::string name;
};

// Names an executor after its length and its recipe's mode. It cannot build for the length 13, and fails for mode 9.
struct CountingMaker final : ExecutorMaker {
  std::shared_ptr<Executor> for_npu(const Log& /*log*/, const Signature& signature, const Recipe& recipe,
                                    const Weights& /*weights*/) override {
    ++builds;
    if (on_build) on_build();
    if (recipe.optimization_mode == 9) fail("no such mode");
    const int64_t length = signature.at(0).tensor.shape[0];
    if (length == 13) return nullptr;
    auto executor = std::make_shared<NamedExecutor>(fmt::format("npu {} mode {}", length, recipe.optimization_mode));
    latest = executor;
    return executor;
  }
  std::shared_ptr<Executor> for_cpu(const Signature& /*signature*/, const Weights& /*weights*/,
                                    int /*threads*/) override {
    return std::make_shared<NamedExecutor>("cpu");
  }
  void note_no_room(const Log& /*log*/, const Signature& /*signature*/, size_t /*most*/) override { ++without_room; }
  void note_dropped(const Signature& /*signature*/, bool /*is_for_room*/) override {}

  std::atomic<int> builds = 0, without_room = 0;
  std::function<void()> on_build;
  std::weak_ptr<Executor> latest;
};

struct OpenPiece {
  std::string run(int64_t length) {
    NotedCall call(length);
    piece.run(Log::silent(), call);
    return call.answered_by;
  }

  std::shared_ptr<CountingMaker> maker = std::make_shared<CountingMaker>();
  std::shared_ptr<Tally> tally = std::make_shared<Tally>();
  Piece piece{{"node"},
              {{"x"}, {"y"}},
              nullptr,
              Piece::Source{std::make_shared<Region>(Region{{.values = {{.name = "x"}}}, {{0, Region::Role::data}}}),
                            maker,
                            {},
                            /*most_variants=*/2},
              {tally}};
};

}  // namespace

TEST_CASE_FIXTURE(OpenPiece, "each shape is built once, and those beyond the limit run on the CPU") {
  for (int round = 0; round < 2; ++round) {
    CHECK(run(1) == "npu 1 mode 0");
    CHECK(run(13) == "cpu");
    CHECK(run(2) == "npu 2 mode 0");
    CHECK(run(3) == "cpu");
  }
  CHECK(maker->builds == 3);
  CHECK(maker->without_room == 2);
  CHECK(tally->status().npu_runs == 4);
  CHECK(tally->status().reasons == std::map<std::string, int64_t>{{"cannot_compile", 2}, {"max_shapes", 2}});
}

TEST_CASE_FIXTURE(OpenPiece, "a shape that recurs replaces the one that is no longer used") {
  run(1);
  const std::weak_ptr<Executor> idle = maker->latest;
  for (int round = 0; round < 2; ++round) {
    CHECK(run(2) == "npu 2 mode 0");
    CHECK(run(3) == "cpu");
  }
  CHECK(run(3) == "npu 3 mode 0");
  CHECK(idle.expired());
  CHECK(run(2) == "npu 2 mode 0");
  CHECK(maker->builds == 3);
}

TEST_CASE_FIXTURE(OpenPiece, "shapes that are all in use replace each other ever more rarely") {
  for (int round = 0; round < 100; ++round) run(round % 3);
  CHECK(maker->builds == 2);
  std::mt19937 random(0);
  for (int round = 0; round < 3000; ++round) run(static_cast<int64_t>(random() % 8));
  CHECK(maker->builds < 12);
}

TEST_CASE_FIXTURE(OpenPiece, "runs go on with the old executor while a rebuild is under way") {
  run(1);
  const std::weak_ptr<Executor> old = maker->latest;
  std::binary_semaphore has_begun(0), may_end(0);
  maker->on_build = [&] {
    has_begun.release();
    may_end.acquire();
  };
  std::jthread rebuilder([&] { piece.rebuild(Log::silent(), {.optimization_mode = 3}); });
  has_begun.acquire();
  CHECK(run(1) == "npu 1 mode 0");
  may_end.release();
  rebuilder.join();
  CHECK(run(1) == "npu 1 mode 3");
  CHECK(old.expired());
}

TEST_CASE_FIXTURE(OpenPiece, "a rebuild that fails changes neither the variants nor the recipe") {
  run(1);
  CHECK_THROWS_AS(piece.rebuild(Log::silent(), {.optimization_mode = 9}), Error);
  CHECK(run(1) == "npu 1 mode 0");
  CHECK(run(2) == "npu 2 mode 0");
}

TEST_CASE_FIXTURE(OpenPiece, "a piece stays on the CPU until it is rebuilt") {
  run(1);
  piece.move_to_cpu();
  CHECK(run(1) == "cpu");
  CHECK(run(2) == "cpu");
  piece.rebuild(Log::silent(), {});
  CHECK(run(1) == "npu 1 mode 0");
  CHECK(run(2) == "npu 2 mode 0");
}

TEST_CASE_FIXTURE(OpenPiece, "dropped variants are freed, and make room") {
  run(1);
  run(2);
  piece.drop_variants();
  CHECK(maker->latest.expired());
  CHECK(run(3) == "npu 3 mode 0");
}

TEST_CASE_FIXTURE(OpenPiece, "the error of a run names its stage and nodes") {
  piece.rebuild(Log::silent(), {.optimization_mode = 9});
  try {
    run(1);
    FAIL("the run succeeded");
  } catch (const Error& error) {
    CHECK(error.fields().stage == ErrorStage::run);
    CHECK(error.fields().nodes == std::vector<std::string>{"node"});
  }
}

}  // namespace hexglass
