#include "runtime/run.h"

#include <algorithm>

#include "runtime/continued.h"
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

bool converts_integers(const std::vector<qnn::Endpoint>& endpoints) {
  return std::ranges::any_of(endpoints, [](const qnn::Endpoint& each) { return is_wide_integer(each.stored().type); });
}

std::span<const int32_t> last_rows(const qnn::CompiledGraph& graph, const std::vector<Buffer<void>>& outputs) {
  const auto port = std::ranges::find(graph.outputs(), kLastRowPort, &qnn::Endpoint::name);
  if (port == graph.outputs().end()) return {};
  const Buffer<void>& rows = outputs[port - graph.outputs().begin()];
  return {static_cast<const int32_t*>(rows.data), static_cast<size_t>(element_count(rows.tensor.shape))};
}

}  // namespace

qnn::Profiled run_graph(const Log& log, qnn::CompiledGraph& graph, const std::vector<Buffer<const void>>& inputs,
                        const std::vector<Buffer<void>>& outputs, qnn::ProfileLevel level, Reaches* reaches) {
  std::vector<const void*> input_data = checked_pointers(graph.inputs(), inputs);
  std::vector<void*> output_data = checked_pointers(graph.outputs(), outputs);
  std::vector<std::vector<int32_t>> narrow_inputs(inputs.size()), own_outputs(outputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorType& tensor = inputs[i].tensor;
    Reach reach;
    if (is_wide_integer(tensor.type)) {
      narrow_inputs[i] = as_int32(graph.inputs()[i].name, inputs[i], reach);
    } else if (reaches != nullptr) {
      reach = reach_of(tensor.type, inputs[i].data, element_count(tensor.shape));
    }
    if (reaches != nullptr) reaches->inputs.push_back(reach);
    if (graph.inputs()[i].is_narrowed) input_data[i] = narrow_inputs[i].data();
  }
  for (size_t i = 0; i < output_data.size(); ++i) {
    const qnn::Endpoint& output = graph.outputs()[i];
    if (!output.is_narrowed && !output.continues) continue;
    own_outputs[i].resize((output.stored().bytes() + sizeof(int32_t) - 1) / sizeof(int32_t));
    output_data[i] = own_outputs[i].data();
  }

  qnn::Profiled profiled = graph.execute(log, input_data, output_data, level);

  const bool converts = converts_integers(graph.inputs()) || converts_integers(graph.outputs());
  for (size_t i = 0; i < output_data.size(); ++i) {
    const qnn::Endpoint& output = graph.outputs()[i];
    const size_t count = element_count(output.stored().shape);
    Reach reach;
    if (output.is_widened_half) {
      reach = mend_widened_halves({static_cast<float*>(output_data[i]), count});
    } else if (reaches != nullptr && output.tensor.type == ElementType::float16) {
      reach = reach_of(output.tensor.type, output_data[i], count);
    }
    if (reaches != nullptr) reaches->outputs.push_back(reach);
    if (output.is_narrowed) widen_into(outputs[i], own_outputs[i]);
    if (const std::optional<Continuation>& how = output.continues)
      join_rows(*how, inputs[how->input], output_data[i], last_rows(graph, outputs), outputs[i]);
    if (converts) check_converted(output.name, outputs[i]);
  }
  return profiled;
}

}  // namespace hexglass
