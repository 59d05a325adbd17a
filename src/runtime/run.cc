#include "runtime/run.h"

#include <algorithm>
#include <bit>

#include "runtime/integers.h"

namespace hexglass {
namespace {

// QNN reads and writes as many bytes as the graph says, whatever the buffer holds.
template <typename Data>
std::vector<Data*> checked_pointers(const std::vector<qnn::Endpoint>& endpoints,
                                    const std::vector<Buffer<Data>>& buffers) {
  std::vector<Data*> pointers;
  for (size_t i = 0; i < endpoints.size(); ++i) {
    if (buffers.at(i).tensor != endpoints[i].tensor) {
      fail("'{}' is {}, but the NPU's graph was compiled for {}", endpoints[i].name, buffers[i].tensor,
           endpoints[i].tensor);
    }
    pointers.push_back(buffers[i].data);
  }
  return pointers;
}

// HTP widens FP16 to float32 with the last bit set, so 1 comes back as 1.00000012 and upsets a Floor or Less that
// follows on the CPU. No FP16 value has a bit down there.
void clear_stray_bit(std::span<float> numbers) {
  constexpr uint32_t kBelowHalfPrecision = 0xFFF;
  for (float& number : numbers) {
    const auto bits = std::bit_cast<uint32_t>(number);
    number = std::bit_cast<float>((bits & kBelowHalfPrecision) == 1 ? bits - 1 : bits);
  }
}

bool converts_integers(const std::vector<qnn::Endpoint>& endpoints) {
  return std::ranges::any_of(endpoints, [](const qnn::Endpoint& each) { return is_wide_integer(each.stored().type); });
}

}  // namespace

qnn::Profiled run_graph(const Log& log, qnn::CompiledGraph& graph, const std::vector<Buffer<const void>>& inputs,
                        const std::vector<Buffer<void>>& outputs, qnn::ProfileLevel level) {
  std::vector<const void*> input_data = checked_pointers(graph.inputs(), inputs);
  std::vector<void*> output_data = checked_pointers(graph.outputs(), outputs);
  std::vector<std::vector<int32_t>> narrow_inputs(inputs.size()), narrow_outputs(outputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!is_wide_integer(inputs[i].tensor.type)) continue;
    narrow_inputs[i] = as_int32(graph.inputs()[i].name, inputs[i]);
    if (graph.inputs()[i].is_narrowed) input_data[i] = narrow_inputs[i].data();
  }
  for (size_t i = 0; i < output_data.size(); ++i) {
    if (!graph.outputs()[i].is_narrowed) continue;
    narrow_outputs[i].resize(element_count(outputs[i].tensor.shape));
    output_data[i] = narrow_outputs[i].data();
  }

  qnn::Profiled profiled = graph.execute(log, input_data, output_data, level);

  const bool converts = converts_integers(graph.inputs()) || converts_integers(graph.outputs());
  for (size_t i = 0; i < output_data.size(); ++i) {
    const qnn::Endpoint& output = graph.outputs()[i];
    const size_t count = element_count(output.tensor.shape);
    if (output.is_widened_half) clear_stray_bit({static_cast<float*>(outputs[i].data), count});
    if (output.is_narrowed) widen_into(outputs[i], narrow_outputs[i]);
    if (converts) check_converted(output.name, outputs[i]);
  }
  return profiled;
}

}  // namespace hexglass
