# The Python tests drive these three.
add_library(cdsprpc MODULE support/fake_rpc.cc)
set_target_properties(cdsprpc PROPERTIES LIBRARY_OUTPUT_DIRECTORY device)

add_library(shim_backend MODULE support/shim_backend.cc)
target_link_libraries(shim_backend PRIVATE hexglass_core)
target_compile_options(shim_backend PRIVATE -O0)
if(WIN32)
  target_sources(shim_backend PRIVATE support/shim_backend.def)
  return()
endif()

add_executable(shutdown_host support/shutdown_host.cc)
target_link_libraries(shutdown_host PRIVATE hexglass_settings headers::onnxruntime-cpp)
target_compile_definitions(shutdown_host PRIVATE ORT_API_MANUAL_INIT)

# The sanitizer builds are for the host program; they configure the rest only so that clang-tidy sees it.
if(HEXGLASS_SANITIZE)
  set(optional EXCLUDE_FROM_ALL)
endif()

# These two are built elsewhere, and are here only for clang-tidy.
add_library(fuzz_parsers OBJECT EXCLUDE_FROM_ALL support/fuzz_parsers.cc)
target_link_libraries(fuzz_parsers PRIVATE hexglass_settings)
add_library(example OBJECT EXCLUDE_FROM_ALL ../examples/cpp/run_model.cc)
target_link_libraries(example PRIVATE headers::onnxruntime-cpp)

hexglass_headers(doctest 2.4.12 doctest/doctest.h "" "")
file(GLOB sources CONFIGURE_DEPENDS unit/test_*.cc)
add_executable(unit_tests ${optional} unit/main.cc ${sources})
target_link_libraries(unit_tests PRIVATE hexglass_core headers::doctest)
target_compile_options(unit_tests PRIVATE -O0)
target_compile_definitions(unit_tests PRIVATE HEXGLASS_SAMPLES="${PROJECT_SOURCE_DIR}/tests/samples")
set_target_properties(unit_tests PROPERTIES UNITY_BUILD ON)
add_test(NAME unit_tests COMMAND unit_tests)

add_executable(write_docs ${optional} ../tools/write_docs.cc)
target_link_libraries(write_docs PRIVATE hexglass_core)
target_compile_options(write_docs PRIVATE -O0)
add_test(NAME generated_docs_are_current COMMAND write_docs "${PROJECT_SOURCE_DIR}/docs" --check)
