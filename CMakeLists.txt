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
  ${CORE}/*.cpp ${CORE}/augment/*.cpp ${CORE}/cuda/*.cpp
  ${CORE}/jpeg/*.cpp ${CORE}/pixels/*.cpp
  ${CORE}/plan/*.cpp ${CORE}/records/*.cpp ${CORE}/system/*.cpp
  ${CORE}/kernels/*.cpp ${CORE}/kernels/portable/*.cpp)
add_library(ofpipe_core STATIC ${sources})
target_include_directories(ofpipe_core PUBLIC ${CORE})
target_link_libraries(ofpipe_core PUBLIC Threads::Threads)
# Fused multiply-adds would make the bytes depend on the processor.
target_compile_options(ofpipe_core PUBLIC -ffp-contract=off -Wall -Wextra -Wshadow
  $<$<BOOL:${OFPIPE_WERROR}>:-Werror>)

include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" OFPIPE_X86_64)
if(OFPIPE_X86_64)
  file(GLOB avx2_sources CONFIGURE_DEPENDS ${CORE}/kernels/avx2/*.cpp)
  target_sources(ofpipe_core PRIVATE ${avx2_sources})
  target_compile_definitions(ofpipe_core PRIVATE OFPIPE_AVX2)
  set_source_files_properties(${avx2_sources} PROPERTIES
    COMPILE_OPTIONS "-mavx2;-mbmi;-mbmi2;-mf16c;-mmovbe")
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
