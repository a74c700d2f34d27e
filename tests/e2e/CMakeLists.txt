file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(e2e_tests ${sources})
target_link_libraries(e2e_tests PRIVATE test_support stagecoach_formats stagecoach_cluster stagecoach_data stagecoach_schedules)
target_compile_definitions(e2e_tests PRIVATE STAGECOACH_COMMAND="$<TARGET_FILE:stagecoach>" STAGECOACH_MPIRUN="${MPIEXEC_EXECUTABLE}")
add_dependencies(e2e_tests stagecoach)

# A test for each file, so that they can run side by side.
list(FILTER sources INCLUDE REGEX _test.cpp$)
foreach(source ${sources})
  cmake_path(GET source STEM stem)
  string(REGEX REPLACE _test$ "" name ${stem})
  add_test(NAME e2e_${name} COMMAND e2e_tests --source-file=*/${stem}.cpp)
  set_tests_properties(e2e_${name} PROPERTIES TIMEOUT 600)
endforeach()

set_tests_properties(e2e_classify e2e_command e2e_export e2e_oracle e2e_snapshot PROPERTIES LABELS quick)
add_dependencies(quick_tests e2e_tests)

# The tests on several hosts need user and network namespaces, which some machines forbid.
set(skipped 77)
target_compile_definitions(e2e_tests PRIVATE STAGECOACH_SKIPPED=${skipped})
if(NOT STAGECOACH_NO_SKIPS)
  set_tests_properties(e2e_hosts PROPERTIES SKIP_RETURN_CODE ${skipped})
endif()
