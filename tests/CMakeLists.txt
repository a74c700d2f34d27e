find_package(doctest QUIET)
find_package(OpenSSL 3 QUIET)
find_library(cpp-httplib_LIBRARY cpp-httplib)
if(NOT doctest_FOUND OR NOT OpenSSL_FOUND OR NOT cpp-httplib_LIBRARY)
  message(FATAL_ERROR "The tests need doctest, cpp-httplib and OpenSSL 3 (on Debian, doctest-dev and "
                      "libcpp-httplib-dev). Install them, or pass -DBUILD_TESTING=OFF to build without the tests.")
endif()

# The tests are about what the library does, so their own code is compiled for a quick build.
string(REPLACE "-O2" "-O0" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

add_library(test_support STATIC support/main.cpp support/scratch.cpp)
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC doctest::doctest stagecoach_base)
target_compile_definitions(test_support PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS
                           STAGECOACH_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

add_library(odd_cluster MODULE support/preload/odd_cluster.cpp)
add_dependencies(test_support odd_cluster)
target_compile_definitions(test_support PUBLIC STAGECOACH_ODD_CLUSTER="$<TARGET_FILE:odd_cluster>")

# It builds what the tests with the label "quick" need.
add_custom_target(quick_tests)

# One executable for each folder, named after the layer that it tests.
foreach(layer schedules base tensor kernels data cluster model optim formats memory pipeline plan
        tasks snapshot infer report train)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  add_executable(${layer}_tests ${sources})
  target_link_libraries(${layer}_tests PRIVATE test_support stagecoach_${layer})
  add_test(NAME ${layer} COMMAND ${layer}_tests)
  # Threads that spin while they wait would starve those of a test that runs beside them.
  set_tests_properties(${layer} PROPERTIES LABELS quick ENVIRONMENT OMP_WAIT_POLICY=passive)
  add_dependencies(quick_tests ${layer}_tests)
endforeach()

# These load the oracle's models.
target_link_libraries(model_tests PRIVATE stagecoach_formats)
target_link_libraries(optim_tests PRIVATE stagecoach_formats)
target_link_libraries(data_tests PRIVATE ZLIB::ZLIB stagecoach_dependency::zstd LibArchive::LibArchive)
if(STAGECOACH_PARQUET)
  target_compile_definitions(data_tests PRIVATE STAGECOACH_PARQUET)
  # On its own, since Arrow's include folder may hold other releases of libraries that the tests use.
  add_library(arrow_files STATIC support/arrow_files.cpp)
  target_include_directories(arrow_files PRIVATE .)
  target_link_libraries(arrow_files PRIVATE Parquet::parquet_shared)
  target_link_libraries(data_tests PRIVATE arrow_files)
endif()

include(library/test.cmake)

add_subdirectory(comm)
add_subdirectory(hub)
add_subdirectory(e2e)
add_subdirectory(llama_cpp)
add_subdirectory(arm)
add_subdirectory(bench)
add_subdirectory(fuzz)
