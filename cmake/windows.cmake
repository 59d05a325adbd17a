# Cross-compiles for Windows with zig, from the Python package ziglang. ZIG_PROCESSOR is x86_64 or aarch64.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR ${ZIG_PROCESSOR})
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ZIG_PROCESSOR)

find_program(ZIG python-zig REQUIRED)
set(CMAKE_CXX_COMPILER "${ZIG}" c++ -target ${ZIG_PROCESSOR}-windows-gnu)
set(CMAKE_AR "${CMAKE_CURRENT_LIST_DIR}/zig-ar" CACHE FILEPATH "")
set(CMAKE_RANLIB true CACHE FILEPATH "")
# zig builds its C++ library at the first link, which takes minutes. So CMake's probes do not link.
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_CXX_COMPILER_ID_FLAGS_ALWAYS -c)
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
# Unasked, zig adds debug information, and a sanitiser to unoptimised code.
set(CMAKE_CXX_FLAGS_INIT "-g0 -fno-sanitize=undefined")
set(CMAKE_MODULE_LINKER_FLAGS_INIT "-O2 -s")
# The host's headers are not for this target.
set(CMAKE_FIND_ROOT_PATH "${CMAKE_CURRENT_LIST_DIR}")
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
