#include "plugin/kernel.h"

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
