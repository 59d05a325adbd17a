// run_model PLUGIN MODEL [KEY=VALUE...]: runs a model with one float input, all ones, and prints its first output.
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <string>
#include <unordered_map>
#include <vector>

namespace {

constexpr const char* kProvider = "QNNExecutionProvider";

Ort::Session open_on_npu(Ort::Env& env, const char* model,
                         const std::unordered_map<std::string, std::string>& options) {
  std::vector<Ort::ConstEpDevice> devices;
  for (const Ort::ConstEpDevice& device : env.GetEpDevices()) {
    if (std::string(device.EpName()) == kProvider) devices.push_back(device);
  }
  if (devices.empty()) throw std::runtime_error("this machine has no NPU");
  Ort::SessionOptions settings;
  settings.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
  settings.AppendExecutionProvider_V2(env, devices, options);
  return {env, std::filesystem::path(model).c_str(), settings};
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) throw std::invalid_argument("usage: run_model PLUGIN MODEL [KEY=VALUE...]");
  std::unordered_map<std::string, std::string> options;
  for (const std::string& option : std::vector<std::string>(argv + 3, argv + argc)) {
    options[option.substr(0, option.find('='))] = option.substr(option.find('=') + 1);
  }
  Ort::Env env;
  env.RegisterExecutionProviderLibrary(kProvider, std::filesystem::path(argv[1]).native());
  Ort::Session session = open_on_npu(env, argv[2], options);

  const std::vector<int64_t> shape = session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape();
  Ort::Value input = Ort::Value::CreateTensor<float>(Ort::AllocatorWithDefaultOptions(), shape.data(), shape.size());
  std::fill_n(input.GetTensorMutableData<float>(), input.GetTensorTypeAndShapeInfo().GetElementCount(), 1.0F);
  const std::string input_name = session.GetInputNames().at(0), output_name = session.GetOutputNames().at(0);
  const char *from = input_name.c_str(), *to = output_name.c_str();
  const std::vector<Ort::Value> outputs = session.Run(Ort::RunOptions(), &from, &input, 1, &to, 1);

  const auto* numbers = outputs[0].GetTensorData<float>();
  for (size_t i = 0; i < outputs[0].GetTensorTypeAndShapeInfo().GetElementCount(); ++i) std::cout << numbers[i] << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
