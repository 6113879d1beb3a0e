# Programs for maintainers, on top of the core. tools/fuzz/run.py and benchmarks/stages.py build them.
cmake_minimum_required(VERSION 3.18...4.1)
project(ofpipe_tools LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)

option(OFPIPE_LIBFUZZER "Link the fuzz targets with libFuzzer instead of replay.cpp" OFF)
add_subdirectory(.. core)

add_executable(stages ../benchmarks/stages.cpp)
add_executable(threads fuzz/threads.cpp)
target_link_libraries(stages PRIVATE ofpipe_core)
target_link_libraries(threads PRIVATE ofpipe_core)
target_link_options(threads PRIVATE -Wl,--wrap=pread)

foreach(target header scan seek_points progressive kernels features programs deferred png cuda)
  add_executable(${target} fuzz/${target}.cpp)
  target_link_libraries(${target} PRIVATE ofpipe_core)
  if(OFPIPE_LIBFUZZER)
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(${target} PRIVATE fuzz/replay.cpp)
  endif()
endforeach()
