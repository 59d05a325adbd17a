cmake_minimum_required(VERSION 3.25)
project(run_model LANGUAGES CXX)

# Any ONNX Runtime from 1.24 on will do. Nothing of Hexglass is needed to build.
find_path(ORT_INCLUDE_DIR onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)
find_library(ORT_LIBRARY onnxruntime REQUIRED)

add_executable(run_model run_model.cc)
target_compile_features(run_model PRIVATE cxx_std_17)
target_include_directories(run_model SYSTEM PRIVATE ${ORT_INCLUDE_DIR})
target_link_libraries(run_model PRIVATE ${ORT_LIBRARY})
