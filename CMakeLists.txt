cmake_minimum_required(VERSION 3.22)
project(Stagecoach VERSION 0.2.0 LANGUAGES C CXX
        DESCRIPTION "Trains transformer language models on CPU clusters")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# Taking several files as one more than halves the time to compile and to lint them.
option(CMAKE_UNITY_BUILD "Compile a layer's files together" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)

option(BUILD_TESTING "Build the tests and benchmarks" ON)
option(STAGECOACH_WERROR "Treat warnings as errors" OFF)
option(STAGECOACH_NO_SKIPS "Fail a test that this machine cannot run, instead of skipping it" OFF)
option(STAGECOACH_PARQUET "Read Parquet, which needs Arrow" OFF)
option(STAGECOACH_BUNDLED "Build for the archive and the wheel, which apps/dist/package.py makes" OFF)
option(STAGECOACH_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(STAGECOACH_FUZZ "Build the libFuzzer targets, which needs Clang" OFF)

# Contraction is off so that only the multiply-adds written out in the kernels are fused.
add_compile_options(-Wall -Wextra -Wconversion -ffp-contract=off $<$<BOOL:${STAGECOACH_WERROR}>:-Werror>)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  # A char would be unsigned, and GCC would note at each pair of floats that its release 9 passed one differently.
  add_compile_options(-fsigned-char -Wno-psabi)
endif()
if(STAGECOACH_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

if(STAGECOACH_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

set(CMAKE_INSTALL_DOCDIR share/doc/stagecoach CACHE STRING "Where the docs and examples are installed")
include(GNUInstallDirs)
include(lib/dependencies.cmake)
include(lib/layer.cmake)

foreach(folder schedules lib/base lib/tensor lib/kernels lib/comm lib/hub lib/text lib/data lib/cluster lib/model
        lib/optim lib/formats lib/memory lib/pipeline lib/plan lib/runtime lib/tasks lib/snapshot lib/infer
        lib/report lib/train apps)
  add_subdirectory(${folder})
endforeach()

include(lib/install.cmake)
include(lib/debian.cmake)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
