# It runs the cross build under QEMU, so CTest does not run it: `make -f Makefile.ci arm` does.
add_executable(arm_tests EXCLUDE_FROM_ALL emulated_test.cpp ../e2e/process.cpp ../e2e/saved_run.cpp ../e2e/training.cpp ../e2e/weights.cpp)
target_link_libraries(arm_tests PRIVATE test_support stagecoach_formats)
target_compile_definitions(arm_tests PRIVATE STAGECOACH_COMMAND="$<TARGET_FILE:stagecoach>"
                           STAGECOACH_MPIRUN="${MPIEXEC_EXECUTABLE}" STAGECOACH_BUILD_DIR="${PROJECT_BINARY_DIR}")
add_dependencies(arm_tests stagecoach)
