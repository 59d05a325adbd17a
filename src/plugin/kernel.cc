#include "plugin/kernel.h"

#include <thread>

#include "base/os.h"
#include "plugin/import.h"

namespace hexglass {
namespace {

class HostCall final : public Call {
 public:
  explicit HostCall(OrtKernelContext* context) : context_(context) {}

  Buffer<const void> input(size_t position) const override {
    const Ort::ConstValue value = context_.GetInput(position);
    return {tensor_type_of(value), value.GetTensorRawData(), value.GetTensorSizeInBytes()};
  }

  Buffer<void> output(size_t position, const Shape& shape) override {
    Ort::UnownedValue value = context_.GetOutput(position, shape);
    return {tensor_type_of(Ort::ConstValue(value)), value.GetTensorMutableRawData(), value.GetTensorSizeInBytes()};
  }

  // The host tells a plugin nothing of its pool but this, so slow tasks count its threads.
  int threads() const override {
    constexpr size_t kTasks = 128;
    struct Roll {
      std::mutex mutex;
      std::set<std::thread::id> threads;
    } roll;
    const auto answer = [](void* state, size_t /*task*/) {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
      Roll& shared = *static_cast<Roll*>(state);
      const std::lock_guard lock(shared.mutex);
      shared.threads.insert(std::this_thread::get_id());
    };
    context_.ParallelFor(answer, kTasks, 0, &roll);
    return static_cast<int>(roll.threads.size());
  }

 private:
  Ort::KernelContext context_;
};

}  // namespace

Kernel::Kernel(Log log, std::shared_ptr<Piece> piece, RunFailed on_failure)
    : OrtNodeComputeInfo{.ort_version_supported = ORT_API_VERSION},
      log_(std::move(log)),
      piece_(std::move(piece)),
      on_failure_(std::move(on_failure)) {
  CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext*, void** state) noexcept -> OrtStatus* {
    // By now ONNX Runtime has freed the weights that the NPU has taken.
    os::return_free_memory();
    *state = self;
    return nullptr;
  };
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) noexcept -> OrtStatus* {
    const auto& kernel = *static_cast<Kernel*>(self);
    // After a fork, even the report's lock may be held for ever.
    if (OrtStatus* inherited = guarded(kernel.log_, qnn::check_backend_is_own)) return inherited;
    try {
      HostCall call(context);
      kernel.piece_->run(kernel.log_, call);
      return nullptr;
    } catch (...) {
      return kernel.on_failure_(std::current_exception());
    }
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) noexcept {};
}

}  // namespace hexglass
