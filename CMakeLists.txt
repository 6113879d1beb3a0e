cmake_minimum_required(VERSION 3.18...4.1)
project(ofpipe LANGUAGES CXX)

option(OFPIPE_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
find_package(Threads REQUIRED)

set(CORE ${CMAKE_CURRENT_SOURCE_DIR}/ofpipe/_core)
file(GLOB sources CONFIGURE_DEPENDS
  ${CORE}/*.cpp ${CORE}/augment/*.cpp ${CORE}/cuda/*.cpp ${CORE}/deferred/*.cpp
  ${CORE}/jpeg/*.cpp ${CORE}/pixels/*.cpp ${CORE}/png/*.cpp
  ${CORE}/plan/*.cpp ${CORE}/records/*.cpp ${CORE}/system/*.cpp
  ${CORE}/kernels/*.cpp ${CORE}/kernels/portable/*.cpp)
add_library(ofpipe_core STATIC ${sources})
target_include_directories(ofpipe_core PUBLIC ${CORE})
target_link_libraries(ofpipe_core PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
# Multiply-adds that the compiler fuses would make the bytes depend on the processor.
set(options -ffp-contract=off -Wall -Wextra -Wshadow $<$<BOOL:${OFPIPE_WERROR}>:-Werror>)
target_compile_options(ofpipe_core PUBLIC ${options})

file(GLOB vector_sources CONFIGURE_DEPENDS ${CORE}/kernels/vector/*.cpp)
# The files of the kernels that kernels/list.h calls `wide`.
set(wide_sources checksum color entropy idct output resize resize_strip)
list(TRANSFORM wide_sources REPLACE ".+" "${CORE}/kernels/vector/\\0.cpp")

# Files of kernels/vector, for vectors of `bytes`. The other arguments are compiler flags.
function(add_kernel_level name bytes files)
  add_library(ofpipe_${name} OBJECT ${${files}})
  # As one file, since reading the intrinsics' headers takes longer than most kernels.
  set_target_properties(ofpipe_${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_include_directories(ofpipe_${name} PRIVATE ${CORE})
  target_compile_definitions(ofpipe_${name} PRIVATE OFPIPE_LEVEL=${name} OFPIPE_VECTOR_BYTES=${bytes})
  target_compile_options(ofpipe_${name} PRIVATE ${options} ${ARGN})
  target_sources(ofpipe_core PRIVATE $<TARGET_OBJECTS:ofpipe_${name}>)
endfunction()

include(CheckCXXCompilerFlag)
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" OFPIPE_X86_64)
check_cxx_symbol_exists(__aarch64__ "" OFPIPE_AARCH64)
if(OFPIPE_X86_64)
  set(avx2 -mavx2 -mbmi -mbmi2 -mf16c -mfma -mmovbe)
  set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vbmi -mavx512vbmi2 -mavx512vnni
    -mpclmul -mvpclmulqdq)
  add_kernel_level(v128 16 vector_sources -msse4.1)
  add_kernel_level(avx2 32 vector_sources ${avx2})
  set_property(SOURCE ${CORE}/kernels/kernels.cpp PROPERTY COMPILE_DEFINITIONS OFPIPE_X86_64)
  check_cxx_compiler_flag("${avx512}" OFPIPE_AVX512)
  if(OFPIPE_AVX512)
    add_kernel_level(avx512 64 wide_sources ${avx2} ${avx512})
    set_property(SOURCE ${CORE}/kernels/kernels.cpp APPEND PROPERTY COMPILE_DEFINITIONS OFPIPE_AVX512)
  endif()
elseif(OFPIPE_AARCH64)
  add_kernel_level(v128 16 vector_sources)
  set_source_files_properties(${CORE}/kernels/kernels.cpp PROPERTIES COMPILE_DEFINITIONS OFPIPE_AARCH64)
endif()

if(SKBUILD)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(nanobind CONFIG REQUIRED)
  file(GLOB bindings CONFIGURE_DEPENDS ${CORE}/bindings/*.cpp)
  nanobind_add_module(_native NB_SUPPRESS_WARNINGS ${bindings})
  target_link_libraries(_native PRIVATE ofpipe_core)
  install(TARGETS _native LIBRARY DESTINATION ofpipe/_core)
  add_subdirectory(${CORE}/ops)
endif()
