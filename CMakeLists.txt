cmake_minimum_required(VERSION 3.25)
project(hexglass VERSION 0.1.0 LANGUAGES CXX)

option(HEXGLASS_TESTS "Build the C++ tests" OFF)
set(HEXGLASS_SANITIZE "" CACHE STRING "A value for -fsanitize, such as address or thread")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
# Nearly all time is spent in Qualcomm's library, so -O3 would only lengthen the build.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -ftree-vectorize")

# GCC 12 reports -Wrestrict falsely inside std::string.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>
                    "-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=")
if(HEXGLASS_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-g1")
  add_compile_options(-fsanitize=${HEXGLASS_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${HEXGLASS_SANITIZE})
endif()

include(cmake/headers.cmake)
# Exactly API 24: newer headers would make a plugin that ONNX Runtime 1.24 refuses.
hexglass_headers(onnxruntime-cpp "1.24.2 *_cpu" onnxruntime_c_api.h "define ORT_API_VERSION 24" onnxruntime/core/session)
hexglass_headers(fmt 12.2.0 fmt/base.h "define FMT_VERSION 1[1-9]" "")
hexglass_headers(nlohmann_json 3.12.0 nlohmann/json.hpp "" "")
hexglass_headers(xxhash 0.8.3 xxhash.h "XXH3_128bits" "")
hexglass_headers(libsqlite 3.53.4 sqlite3.h "" "")
find_package(Threads REQUIRED)

# The files of src/base that are for one system or one processor are named after it.
string(TOLOWER "${CMAKE_SYSTEM_NAME}" system)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|ARM64")
  set(processor aarch64)
else()
  set(processor x86_64)
endif()

add_library(hexglass_settings INTERFACE)
target_include_directories(hexglass_settings INTERFACE src)
target_compile_definitions(hexglass_settings INTERFACE FMT_HEADER_ONLY HEXGLASS_VERSION="${PROJECT_VERSION}")
target_link_libraries(hexglass_settings INTERFACE headers::fmt headers::nlohmann_json headers::xxhash
                                                  headers::libsqlite Threads::Threads ${CMAKE_DL_LIBS})

# Each folder of src/ is a layer; docs/architecture.md says which may include which.
add_library(hexglass_core STATIC)
target_link_libraries(hexglass_core PUBLIC hexglass_settings)
set_target_properties(hexglass_core PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(layer base graph program lower passes qnn compiler planner report precompiled runtime dump options
              session)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${layer}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/base/(os|half)_(linux|windows|x86_64|aarch64)\\.cc$")
  target_sources(hexglass_core PRIVATE ${sources})
  # Builds that are only for tests start from nothing, and as one unit they take half the work.
  if(HEXGLASS_SANITIZE OR CMAKE_BUILD_TYPE STREQUAL "None")
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP core)
  else()
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${layer})
  endif()
endforeach()
target_sources(hexglass_core PRIVATE src/base/os_${system}.cc src/base/half_${processor}.cc)
set_source_files_properties(src/base/os_${system}.cc PROPERTIES COMPILE_DEFINITIONS HEXGLASS_PROCESSOR="${processor}")

file(GLOB sources CONFIGURE_DEPENDS src/plugin/*.cc)
add_library(hexglass MODULE ${sources})
target_link_libraries(hexglass PRIVATE hexglass_core headers::onnxruntime-cpp)
target_compile_definitions(hexglass PRIVATE ORT_API_MANUAL_INIT)
if(WIN32)
  target_compile_definitions(hexglass_settings INTERFACE NOMINMAX WIN32_LEAN_AND_MEAN)
  target_sources(hexglass PRIVATE cmake/exports.def)
  set_target_properties(hexglass PROPERTIES PREFIX "")
else()
  # nodelete: the backend may call our log callback, and ONNX Runtime may release a session, after the plugin is
  # unregistered.
  target_link_options(hexglass PRIVATE "LINKER:-z,nodelete"
                      "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map")
endif()
install(TARGETS hexglass LIBRARY DESTINATION hexglass)

if(HEXGLASS_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_custom_target(tidy COMMAND run-clang-tidy -quiet -p "${PROJECT_BINARY_DIR}" USES_TERMINAL)
endif()
