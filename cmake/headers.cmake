# Every dependency is used header-only. A copy on the system wins if it is recent enough; otherwise a pinned
# conda-forge package is fetched.
set(HEXGLASS_DEPS_DIR "${PROJECT_SOURCE_DIR}/build/deps" CACHE PATH "Where fetched headers are kept")

# hexglass_headers(<package> <version spec> <header> [<text that a recent enough header holds> [<subfolder>]])
# defines the target headers::<package>.
function(hexglass_headers package version header)
  set(fetched "${HEXGLASS_DEPS_DIR}/${package}/${ARGV4}")
  find_path(${package}_INCLUDE_DIR ${header} PATH_SUFFIXES onnxruntime ${ARGV4})
  set(folder "${${package}_INCLUDE_DIR}")
  if(folder AND ARGV3)
    file(STRINGS "${folder}/${header}" usable REGEX "${ARGV3}")
    if(NOT usable)
      set(folder "")
    endif()
  endif()
  if(NOT folder)
    set(folder "${fetched}")
    if(NOT EXISTS "${folder}/${header}")
      message(STATUS "Fetching the headers of ${package} ${version}")
      find_package(Python REQUIRED COMPONENTS Interpreter)
      execute_process(
        COMMAND "${Python_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/cmake/fetch_headers.py" "${HEXGLASS_DEPS_DIR}"
                "${package} ==${version}"
        COMMAND_ERROR_IS_FATAL ANY)
    endif()
  endif()
  add_library(headers::${package} INTERFACE IMPORTED GLOBAL)
  target_include_directories(headers::${package} INTERFACE "${folder}")
endfunction()
