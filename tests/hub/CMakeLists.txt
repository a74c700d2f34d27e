# The header needs the macros that the library was built with, and only its pkg-config file lists them.
stagecoach_find(cpp-httplib httplib.h)
cmake_path(REPLACE_FILENAME cpp-httplib_LIBRARY pkgconfig/cpp-httplib.pc OUTPUT_VARIABLE description)
file(READ ${description} flags)
string(REGEX MATCHALL "CPPHTTPLIB_[A-Z_]+" httplib_features "${flags}")

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(hub_tests ${sources})
target_compile_definitions(hub_tests PRIVATE ${httplib_features})
target_link_libraries(hub_tests PRIVATE test_support stagecoach_hub stagecoach_dependency::cpp-httplib OpenSSL::SSL)
add_test(NAME hub COMMAND hub_tests)
add_test(NAME hub_without_locks COMMAND hub_tests "--test-case=a download has the layout*,each shard*")
set_tests_properties(hub_without_locks PROPERTIES ENVIRONMENT LD_PRELOAD=$<TARGET_FILE:odd_cluster>)
